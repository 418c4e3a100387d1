"""Reads the user's assumptions, and refuses those that cannot be meant."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

from asynclint.checks.finding import FileResult, Kernel
from asynclint.project.errors import UsageError
from asynclint.target.assumptions import EVERY_KERNEL, Assumption, bind, contradiction, parse_assumption

if TYPE_CHECKING:
    from asynclint.project.config_resolver import ConfigResolver

_MAX_LISTED = 12


def parse_assumptions(texts: Iterable[str], kernels: str = EVERY_KERNEL) -> tuple[Assumption, ...]:
    found: list[Assumption] = []
    for text in texts:
        try:
            found += parse_assumption(text, kernels)
        except ValueError as error:
            raise UsageError(f"cannot assume `{text[:80]}`: {error}") from None
    return tuple(found)


def _conflict(assumptions: Iterable[Assumption]) -> str:
    """Says which assumptions cannot hold together. It is empty if all can."""
    quoted = [f"`{text}`" for text in contradiction(tuple(assumptions))]
    if len(quoted) > 1:
        return f"the assumptions {', '.join(quoted[:-1])} and {quoted[-1]} contradict each other"
    return f"the assumption {quoted[0]} can never hold" if quoted else ""


def require_consistent(assumptions: Sequence[Assumption]) -> None:
    """Refuses the contradictions that show before any kernel is read."""
    for pattern in dict.fromkeys(each.kernels for each in assumptions):
        if conflict := _conflict(each for each in assumptions if each.kernels in (pattern, EVERY_KERNEL)):
            raise UsageError(conflict)


def _unusable(assumption: Assumption, kernels: Sequence[Kernel]) -> str:
    """Says why an assumption holds in none of the kernels that it is about."""
    known = {name: None for kernel in kernels for name, _ in kernel.arguments or ()}
    scope = "" if assumption.kernels == EVERY_KERNEL else f" that matches `{assumption.kernels}`"
    missing = next((name for name in assumption.names if name not in known), None)
    if missing is None:
        return f"no one kernel{scope} has all the arguments in the assumption `{assumption.text}`"
    names = get_close_matches(missing, known, _MAX_LISTED, cutoff=0)
    hint = f"; there are {', '.join(f'`{name}`' for name in names)}" if names else ""
    return (
        f"the assumption `{assumption.text}` names `{missing}`,"
        f" which is not an integer argument of any kernel{scope}{hint}"
    )


def _problems(files: Iterable[tuple[FileResult, Sequence[Assumption]]]) -> Iterator[str]:
    concerned: dict[Assumption, list[Kernel]] = {}
    for file, assumptions in files:
        for kernel in (each for each in file.kernels if each.arguments is not None):
            bound = bind(assumptions, kernel.name, dict(kernel.arguments or ()))
            if conflict := _conflict(bound):
                yield f"{conflict} in `@{kernel.name}` of {file.path}"
            for each in assumptions:
                if each.is_about(kernel.name):
                    concerned.setdefault(each, []).append(kernel)
    for each, kernels in concerned.items():
        if not any(bind([each], kernel.name, dict(kernel.arguments or ())) for kernel in kernels):
            yield _unusable(each, kernels)


def assumption_problems(files: Iterable[FileResult], resolver: ConfigResolver) -> list[str]:
    """What only the kernels of a whole run show: unknown names, and contradictions between two spellings."""
    given = ((file, resolver.settings(file.path).target.assumptions) for file in files if file.kernels)
    return list(dict.fromkeys(_problems(given)))
