"""Names for findings that outlast the edits, and regenerations, that do not change the fault."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from asynclint.checks.finding import FileResult
from asynclint.report.places import frontend_of_lines
from asynclint.source.digest import digest
from asynclint.source.text import Location

# Both patterns follow an alternative for comments, which depend on the language.
_TOKEN = r"""
        (?P<end>\{|loc\s*\()  # attributes, a region or a location: all change when the fault does not
      | (?P<name>[%^\#!][\w$.-]+)
      | "(?:[^"\\]|\\.)*" | [\w$.]+ | \S"""
_NUMBERING = re.compile(r"[\d_]+")
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_WORD = rf"""
        {_STRING}(?::\d+){{2}}  # a place in the source program
      | (?P<name>[%^][\w$.-]+) | (?P<word>{_STRING} | \w+ | \S)"""
_MOST_TOKENS = 256  # bounds the cost of one finding


def _comment_start(path: str, lines: Sequence[str]) -> str:
    """A pattern for the comment markers of a file's language."""
    return "|".join(map(re.escape, frontend_of_lines(path, lines).comment_markers))


def _tokens(location: Location, lines: Sequence[str], pattern: re.Pattern[str]) -> Iterator[str]:
    """The tokens of an op's head, without the numbers that a printer gives to values, blocks and aliases."""
    for number in range(max(location.line, 1), min(location.end_line, len(lines)) + 1):
        line = lines[number - 1]
        start = location.column - 1 if number == location.line else 0
        end = location.end_column - 1 if number == location.end_line else len(line)
        for token in pattern.finditer(line, start, end):
            if token.lastgroup == "comment":
                break
            if token.lastgroup == "end":
                return
            yield _NUMBERING.sub("", token[0]) if token.lastgroup == "name" else token[0]


def text_digest(path: str, lines: Sequence[str]) -> str:
    """A digest of a whole file, but for its spacing, comments, source lines and names of values."""
    pattern = re.compile(f"(?:{_comment_start(path, lines)}).* | {_WORD}", re.VERBOSE)
    numbers: dict[str, int] = {}
    words = (
        word["word"] or f"%{numbers.setdefault(word['name'], len(numbers))}"
        for line in lines
        for word in pattern.finditer(line)
        if word.lastgroup
    )
    return digest(*words)


def _looks(file: FileResult, lines: Sequence[str]) -> list[tuple[str, ...]]:
    """How each finding looks: its rule, its function, and the name and head of its op."""
    pattern = re.compile(f"(?P<comment>{_comment_start(file.path, lines)}) | {_TOKEN}", re.VERBOSE)
    looks: list[tuple[str, ...]] = []
    for finding in file.findings:
        head = " ".join(islice(_tokens(finding.location, lines, pattern), _MOST_TOKENS))
        looks.append((finding.rule, finding.function, finding.op, head))
    return looks


def _ranked(file: FileResult, keys: Sequence[tuple[str, ...]]) -> list[str]:
    """The digest of each finding's key. Findings with equal keys are numbered from the top of the file."""
    result = [""] * len(keys)
    seen: Counter[tuple[str, ...]] = Counter()
    for index in sorted(range(len(keys)), key=lambda index: file.findings[index].location[:4]):
        result[index] = digest(*keys[index], str(seen[keys[index]]))
        seen[keys[index]] += 1
    return result


def ranked_fingerprints(file: FileResult, lines: Sequence[str] | None) -> list[str]:
    """Fingerprints made from the text alone, as baselines of format 1 hold them."""
    return _ranked(file, _looks(file, lines or ()))


def fingerprints(file: FileResult, lines: Sequence[str] | None) -> list[str]:
    """One fingerprint for each of `file.findings`, in that order, and unique within the file.

    The path is no part of it. Findings that look alike, as a compiler's loads do, are told apart by their
    faults, so that a new one does not take the fingerprint of the one below it.
    """
    looks = _looks(file, lines or ())
    alike = Counter(looks)
    pairs = zip(looks, file.findings, strict=True)
    return _ranked(file, [look + finding.covers if alike[look] > 1 else look for look, finding in pairs])
