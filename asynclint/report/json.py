"""Everything that a run found, for scripts. `docs/output.md` is the contract."""

import json
from math import isfinite
from typing import Any

from asynclint import __version__
from asynclint.checks.finding import Build, Fix, Kernel, Witness
from asynclint.report.model import LabelledPlace, Report, ReportedFinding
from asynclint.report.places import Place
from asynclint.report.summary import totals

FORMAT_VERSION = 1  # rises when a key is removed or changes its meaning, not when one is added

Object = dict[str, object]


def _places(spot: LabelledPlace) -> Object:
    return {
        "location": spot.place._asdict(),
        "mlir_location": spot.checked._asdict(),
        "source_location": spot.source._asdict() if spot.source else None,
        "calls": [place._asdict() for place in spot.calls],
    }


def _step(spot: LabelledPlace) -> Object:
    return {"role": spot.role, "label": spot.label, **_places(spot)}


def _witness(witness: Witness) -> Object:
    return {
        "wave": witness.wave,
        "other_wave": witness.other_wave,
        "iteration": witness.iteration,
        "bytes": witness.bytes,
        "values": [{"name": name, "value": value} for name, value in witness.values],
    }


def _fix(fix: Fix, path: str) -> Object:
    edits = [{"location": Place.of(path, edit.location)._asdict(), "text": edit.text} for edit in fix.edits]
    return {"title": fix.title, "edits": edits}


def _build(build: Build) -> Object:
    # JSON has no infinity.
    constants = {
        name: str(v) if isinstance(v, float) and not isfinite(v) else v for name, v in build.constants
    }
    return build._asdict() | {"constants": constants, "configuration": dict(build.configuration)}


def _finding(entry: ReportedFinding) -> Object:
    finding = entry.finding
    return {
        "rule": finding.rule,
        "level": finding.level,
        "message": finding.message,
        "label": finding.label,
        **_places(entry.primary),
        "function": finding.function,
        "op": finding.op,
        "chipsets": finding.chipsets,
        "related": [_step(spot) for spot in entry.related],
        "flow": [_step(spot) for spot in entry.flow],
        "witness": _witness(finding.witness) if finding.witness else None,
        "remedy": finding.remedy,
        "fix": _fix(finding.fix, entry.primary.checked.path) if finding.fix else None,
        "copies": finding.copies,
        "builds": [_build(build) for build in finding.builds],
        "fingerprint": entry.fingerprint,
    }


def _kernel(kernel: Kernel, spot: LabelledPlace) -> Object:
    return {
        "name": kernel.name,
        "verdict": kernel.verdict,
        "transfers": kernel.transfers,
        "chipsets": kernel.chipsets,
        **_places(spot),
    }


def write(report: Report) -> str:
    files: list[dict[str, Any]] = []
    of_source: dict[str, dict[str, Any]] = {}  # the builds of one Python file share an entry
    for file in report.files:
        new: dict[str, Any] = {"path": file.source or file.path, "kernels": [], "findings": []}
        entry = of_source.setdefault(file.source, new) if file.source else new
        if entry is new:
            files.append(entry)
        entry["kernels"] += [_kernel(kernel, report.spot(file, kernel.location)) for kernel in file.kernels]
        entry["findings"] += map(_finding, report.entries_of(file))
    document = {
        "format_version": FORMAT_VERSION,
        "asynclint_version": __version__,
        "summary": totals(report.files),
        "files": files,
    }
    return json.dumps(document, indent=2) + "\n"
