"""Runs `lower` and `verify` on inputs, under their settings, for the command line and the API."""

from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, FileResult, Finding
from asynclint.checks.rules.inputs import LOWERING_MISMATCH
from asynclint.frontends import frontend_of
from asynclint.frontends.mlir import MLIR
from asynclint.project.errors import UsageError
from asynclint.project.settings import Settings
from asynclint.project.suppressing import apply_suppressions
from asynclint.source.suppressions import find_suppressions
from asynclint.source.text import STDIN
from asynclint.verify.result import Lowered

__all__ = ["Input", "Lowered", "lower_input", "verify_inputs"]


class Input(NamedTuple):
    path: str
    text: str


def _selected(findings: tuple[Finding, ...], settings: Settings) -> tuple[Finding, ...]:
    """Drops the notes that are not selected. A selection is made for `check`, so it hides no verdict."""
    return tuple(each for each in findings if each.level != "note" or each.rule in settings.rules)


def _require_mlir(command: str, source: Input) -> None:
    if (frontend := frontend_of(source.text, source.path)) is not MLIR:
        name = "standard input" if source.path == STDIN else source.path
        raise UsageError(f"{name} is {frontend.title}, and `{command}` takes MLIR; `check` reads both")


def lower_input(source: Input, settings: Settings) -> Lowered:
    from asynclint.verify.lower import SeveralChips, lower

    _require_mlir("lower", source)
    try:
        lowered = lower(source.text, settings.target)
    except SeveralChips as error:
        raise UsageError(f"{source.path}: {error}") from None
    return lowered._replace(findings=_selected(lowered.findings, settings))


def _file(source: Input, result: ChunkResult, settings: Settings) -> FileResult:
    suppressions = find_suppressions(source.text, MLIR.comment_markers)
    own = [each for each in suppressions if each.rule == LOWERING_MISMATCH.id]
    kept = tuple(apply_suppressions(result.findings, own, settings))
    return FileResult(source.path, _selected(kept, settings), result.kernels)


def verify_inputs(before: Input, after: Input | None, settings: Settings) -> list[FileResult]:
    """Compares two inputs. The last result has the verdicts; BEFORE has one only if it is not all read."""
    from asynclint.verify.modules import verify, verify_own

    for source in filter(None, (before, after)):
        _require_mlir("verify", source)
    if after is None:
        return [_file(before, verify_own(before.text, settings.target), settings)]
    first, second = verify(before.text, after.text, settings.target)
    unread = [_file(before, first, settings)] if first.findings else []
    return [*unread, _file(after, second, settings)]
