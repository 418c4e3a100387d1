"""Turns the safe count of a wait into what its author types. Gluon counts groups, or tensor operations."""

import re
from itertools import pairwise
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Overcount
from asynclint.report.places import Place, Workspace

# How a source line starts a count that reaches the IR as it is, by the counter.
_AS_WRITTEN = {
    "marks": r"wait_group\(|\w*wait_asyncmark\(",
    "vmcnt": r"vmcnt[(=]",
    "dscnt": r"lgkmcnt[(=]|\w*s_wait_dscnt[( ]",
    "asynccnt": r"\w*s_wait_asynccnt[( ]",
    "tensorcnt": r"tensor_wait\(|\w*s_wait_tensorcnt[( ]",
}
_DEFINITION = re.compile(r"\s*def (\w+)\((.*)\).*:")


class TypedCount(NamedTuple):
    safe: int
    text: str  # such as `wait_group(1)`
    place: Place


def _is_committed(workspace: Workspace, ours: Place, following: Place | None, is_innermost: bool) -> bool:
    """Whether a `commit_group` surely runs after a line, and before the next copy in that function."""
    if following == ours and not is_innermost:  # both copies may come from one call
        return False
    depth = ours.column - 1
    for number, line in enumerate((workspace.lines(ours.path) or ())[ours.line :], ours.line + 1):
        code = line.partition("#")[0].rstrip()
        if not code:
            continue
        indent = len(code) - len(code.lstrip())
        if not indent or (following and following.line == number) or re.match(r"\s*(?:return|def)\b", code):
            return False
        if indent < depth and following and following.line <= ours.line:  # it may loop back first
            return False
        depth = min(depth, indent)
        if indent == depth and re.match(r"\s*[\w.]*commit_group\(", code):
            return True
    return False


def _groups(workspace: Workspace, chains: list[tuple[Place, ...]]) -> int:
    """How many groups some copies surely make. The last chain is that of the wait."""
    count = 0
    for ours, following in pairwise(chains):
        for depth, place in enumerate(ours):
            is_beside = ours[:depth] == following[:depth] and depth < len(following)
            if _is_committed(workspace, place, following[depth] if is_beside else None, place is ours[-1]):
                count += 1
                break
    return count


def _passed(workspace: Workspace, place: Place, argument: str, caller: Place) -> str | None:
    """How a caller gives the count, if that is a parameter which the helper only hands on."""
    above = (workspace.lines(place.path) or ())[: place.line - 1]
    for line in reversed(above):
        if found := _DEFINITION.match(line):
            parameters = [re.split("[:=]", each)[0].strip() for each in found[2].split(",")]
            call = workspace.statement(caller)
            if parameters == [argument] and f"{found[1]}(" in call:
                return f"{found[1]}("
            return f"{argument}=" if argument in parameters and re.search(rf"\b{argument}=", call) else None
        if re.match(rf"\s*(?:def |{argument}\s*\S*=)", line):
            break
    return None


def typed_count(workspace: Workspace, file: FileResult, over: Overcount, language: str) -> TypedCount | None:
    """None if the count cannot be told, or if typing it would loosen another wait from the same line."""
    calls = workspace.calls(file, over.wait)
    if not calls:
        return None
    place, text, safe = calls[-1], workspace.statement(calls[-1]), over.safe
    found = re.search(_AS_WRITTEN[over.counter], text)
    if language == "Gluon" and not found:
        found = re.search(r"async_wait\(" if over.counter == "tensorcnt" else r"wait_group\(", text)
        chains = [workspace.calls(file, over.wait._replace(origins=each)) for each in over.issued]
        is_tensor = over.counter == "tensorcnt"
        safe = (len(chains) if is_tensor else _groups(workspace, [*chains, calls])) - 1 if all(chains) else -1
    if not found or safe < 0:
        return None
    start = found[0]

    def is_shared(place: Place) -> bool:
        return any(origin.line == place.line for origin in over.wait.origins[: over.shared_calls])

    argument = re.match(r"\{?([A-Za-z_]\w*)\}?[,)\"']", text[found.end() :])
    if argument and len(calls) > 1 and (language != "Gluon" or is_shared(place)):
        outer = _passed(workspace, place, argument[1], calls[-2])
        start, place = (outer, calls[-2]) if outer else (start, place)
    if is_shared(place):
        return None
    return TypedCount(safe, f"{start}{safe}{')' if start.endswith('(') else ''}", place)
