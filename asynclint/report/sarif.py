"""SARIF 2.1.0, as GitHub code scanning reads it."""

import json
import os
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs
import sarif_om as om

from asynclint import __version__
from asynclint.checks.finding import Fix
from asynclint.checks.rules import RULES
from asynclint.checks.rules.declaration import Rule
from asynclint.checks.rules.inputs import INTERNAL_ERROR
from asynclint.report.model import LabelledPlace, Report, ReportedFinding, foremost
from asynclint.report.places import Place, Workspace
from asynclint.report.wording import LEVELS, details, printable

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
FINGERPRINT_KEY = "asynclint/v1"

# GitHub rejects a file that is over either of these.
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 9_000_000  # of 10 MB: the upload action adds fingerprints of its own
# It keeps no more than these of one result.
MOST_LOCATIONS = 100
MOST_FLOW_STEPS = 1_000
_MOST_LINKS = 8

_SEVERITIES = {"error": "error", "warning": "warning", "note": "recommendation"}
# Braces would be placeholders, and brackets links.
_LITERAL = str.maketrans({"{": "{{", "}": "}}", "\\": "\\\\", "[": "\\[", "]": "\\]"})


def _literal(text: str) -> str:
    return printable(text).translate(_LITERAL)


def _sentence(text: str) -> str:
    return _literal(text).removesuffix(".") + "."


def _descriptor(rule: Rule) -> om.ReportingDescriptor:
    summary = om.MultiformatMessageString(text=rule.summary)
    return om.ReportingDescriptor(
        id=rule.id,
        short_description=summary,
        full_description=summary,
        # GitHub shows help as it is written, so doubled braces would spoil the examples.
        help=om.MultiformatMessageString(text=rule.markdown.partition("\n## Bad")[0], markdown=rule.markdown),
        default_configuration=om.ReportingConfiguration(level=rule.level),
        properties={
            "precision": "very-high" if rule.level == "error" else "high",
            "problem.severity": _SEVERITIES[rule.level],
            "tags": ["correctness" if rule.level != "note" else "maintainability"],
        },
    )


def _artifact(path: str, workspace: Workspace) -> om.ArtifactLocation:
    path = workspace.repository_path(path)
    if os.path.isabs(path):
        return om.ArtifactLocation(uri=Path(path).as_uri())
    return om.ArtifactLocation(uri=quote(os.fsencode(path)), uri_base_id="%SRCROOT%")


def _region(place: Place) -> om.Region:
    return om.Region(
        start_line=place.line, start_column=place.column, end_line=place.end_line, end_column=place.end_column
    )


def _location(place: Place, label: str, workspace: Workspace, id: int = -1) -> om.Location:
    physical = om.PhysicalLocation(artifact_location=_artifact(place.path, workspace), region=_region(place))
    message = om.Message(text=_literal(label)) if label else None
    return om.Location(id=id, physical_location=physical, message=message)


def _related(entry: ReportedFinding) -> list[tuple[Place, str]]:
    """The related ops, then the finding's own op in the file where it is not reported."""
    pairs = [(spot.place, spot.label) for spot in foremost(entry.related, MOST_LOCATIONS - 2 - _MOST_LINKS)]
    primary = entry.primary
    pairs += [(place, "a call that leads here") for place in primary.calls[:-1][:_MOST_LINKS]]
    if primary.place != primary.checked:
        pairs.append((primary.checked, "the generated op"))
    elif primary.source and primary.source != primary.place:
        pairs.append((primary.source, "the source line"))
    return list(dict.fromkeys(pairs))


def _message(entry: ReportedFinding, related: Sequence[tuple[Place, str]]) -> om.Message:
    """A result's message.

    GitHub may show only the first sentence, and shows a related location only if it is linked.
    """
    rows = [_sentence(entry.finding.message)]
    rows += (f"{heading.capitalize()}: {_sentence(text)}" for heading, text in details(entry.finding))
    linked = {(spot.place, spot.label) for spot in foremost(entry.related, _MOST_LINKS)}
    linked.update(pair for pair in related[-1:] if entry.primary.source)
    links = [f"[{_literal(pair[1])}]({id})" for id, pair in enumerate(related, 1) if pair in linked]
    if links:
        rows.append(f"See: {', '.join(links)}.")
    return om.Message(text="\n".join(rows))


def _code_flow(steps: Sequence[LabelledPlace], workspace: Workspace) -> om.CodeFlow:
    # The fault is at the end of the flow, so a long one loses its start.
    locations = [
        om.ThreadFlowLocation(location=_location(step.place, step.label, workspace))
        for step in steps[-MOST_FLOW_STEPS:]
    ]
    return om.CodeFlow(thread_flows=[om.ThreadFlow(locations=locations)])


def _fix(fix: Fix, path: str, workspace: Workspace) -> om.Fix:
    replacements = [
        om.Replacement(
            deleted_region=_region(Place.of(path, edit.location)),
            inserted_content=om.ArtifactContent(text=edit.text) if edit.text else None,
        )
        for edit in fix.edits
    ]
    change = om.ArtifactChange(artifact_location=_artifact(path, workspace), replacements=replacements)
    return om.Fix(description=om.Message(text=_literal(fix.title)), artifact_changes=[change])


def _result(entry: ReportedFinding, workspace: Workspace) -> om.Result:
    finding, primary, related = entry.finding, entry.primary, _related(entry)
    return om.Result(
        rule_id=finding.rule,
        rule_index=list(RULES).index(finding.rule),
        level=finding.level,
        message=_message(entry, related),
        locations=[_location(primary.place, primary.label, workspace)],
        related_locations=[_location(*pair, workspace, id) for id, pair in enumerate(related, 1)] or None,
        code_flows=[_code_flow(entry.flow, workspace)] if entry.flow else None,
        fixes=[_fix(finding.fix, primary.checked.path, workspace)]
        if finding.fix and finding.fix.edits
        else None,
        partial_fingerprints={FINGERPRINT_KEY: entry.fingerprint},
    )


@cache
def _properties(kind: Any) -> list[tuple[str, str, object]]:
    """(attribute, key, default) for each property of a sarif-om class."""
    properties = []
    for field in attrs.fields(kind):
        default = field.default.factory() if hasattr(field.default, "factory") else field.default
        # A missing level means the rule's level, not the default of "warning".
        default = None if field.name == "level" else default
        properties.append((field.name, field.metadata["schema_property_name"], default))
    return properties


def _to_json(node: Any) -> dict[str, object]:
    """Converts a sarif-om object for JSON. It has no serializer, and `attrs.asdict` gives the wrong keys."""
    return {
        key: value
        for name, key, default in _properties(node.__class__)
        if (value := getattr(node, name)) is not None and value != default
    }


def _invocation(report: Report, count: int) -> om.Invocation:
    entries = report.entries
    notifications = [
        om.Notification(message=om.Message(text=_sentence(problem)), level="error")
        for problem in report.problems
    ]
    if count < len(entries):
        text = f"Only the {count:,} most severe of {len(entries):,} findings fit within GitHub's limits."
        notifications.append(om.Notification(message=om.Message(text=text), level="warning"))
    crashed = any(entry.finding.rule == INTERNAL_ERROR.id for entry in entries)
    return om.Invocation(
        execution_successful=not (crashed or report.problems),
        tool_execution_notifications=notifications or None,
    )


def _log(report: Report, count: int) -> str:
    """The log of the `count` most severe findings, in report order."""
    entries = report.entries
    by_level = sorted(range(len(entries)), key=lambda index: LEVELS.index(entries[index].finding.level))
    driver = om.ToolComponent(
        name="asynclint", version=__version__, rules=[_descriptor(rule) for rule in RULES.values()]
    )
    run = om.Run(
        tool=om.Tool(driver=driver),
        invocations=[_invocation(report, count)],
        column_kind="unicodeCodePoints",
        results=[_result(entries[index], report.workspace) for index in sorted(by_level[:count])],
    )
    return json.dumps(om.SarifLog(schema_uri=SCHEMA, version="2.1.0", runs=[run]), default=_to_json) + "\n"


def write(report: Report) -> str:
    count = min(len(report.entries), MOST_RESULTS)
    log = _log(report, count)
    while count and len(log) > MOST_GZIPPED_BYTES and len(zlib.compress(log.encode())) > MOST_GZIPPED_BYTES:
        count //= 2
        log = _log(report, count)
    return log
