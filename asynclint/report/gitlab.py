"""A GitLab Code Quality report."""

import json

from asynclint.report.model import Report, ReportedFinding
from asynclint.report.places import Workspace
from asynclint.report.wording import headline, printable
from asynclint.source.digest import digest

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def _issue(entry: ReportedFinding, workspace: Workspace) -> dict[str, object]:
    finding, place = entry.finding, entry.primary.place
    remedy = f"; help: {printable(finding.remedy)}" if finding.remedy else ""
    return {
        # GitLab does not display `check_name`.
        "description": f"{finding.rule}: {headline(finding)}{remedy}",
        "check_name": finding.rule,
        # GitLab merges issues that share a fingerprint, even across files.
        "fingerprint": digest(workspace.repository_path(entry.primary.checked.path), entry.fingerprint),
        "severity": _SEVERITIES[finding.level],
        "location": {
            "path": workspace.repository_path(place.path),
            "lines": {"begin": place.line, "end": place.end_line},
        },
    }


def write(report: Report) -> str:
    return json.dumps([_issue(entry, report.workspace) for entry in report.entries], indent=2) + "\n"
