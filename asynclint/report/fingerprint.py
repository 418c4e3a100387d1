"""Names for findings that outlast the edits, and regenerations, that do not change the fault."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from asynclint.checks.finding import FileResult, Finding
from asynclint.source.digest import digest
from asynclint.source.text import Location

_TOKEN = re.compile(
    r"""(?P<comment>//)
      | (?P<end>\{|loc\s*\()  # attributes, a region or a location: all change when the fault does not
      | (?P<name>[%^\#!][\w$.-]+)
      | "(?:[^"\\]|\\.)*" | [\w$.]+ | \S""",
    re.VERBOSE,
)
_NUMBERING = re.compile(r"[\d_]+")
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_WORD = re.compile(
    rf"""//.* | {_STRING}(?::\d+){{2}}  # a comment, or a place in the source program
      | (?P<name>[%^][\w$.-]+) | (?P<word>{_STRING} | \w+ | \S)""",
    re.VERBOSE,
)
_MOST_TOKENS = 256  # bounds the cost of one finding


def _tokens(location: Location, lines: Sequence[str]) -> Iterator[str]:
    """The tokens of an op's head, without the numbers that a printer gives to values, blocks and aliases."""
    for number in range(max(location.line, 1), min(location.end_line, len(lines)) + 1):
        line = lines[number - 1]
        start = location.column - 1 if number == location.line else 0
        end = location.end_column - 1 if number == location.end_line else len(line)
        for token in _TOKEN.finditer(line, start, end):
            if token.lastgroup == "comment":
                break
            if token.lastgroup == "end":
                return
            yield _NUMBERING.sub("", token[0]) if token.lastgroup == "name" else token[0]


def text_digest(lines: Sequence[str]) -> str:
    """Of a whole file, but for its spacing, its comments, its source lines and the names of its values."""
    numbers: dict[str, int] = {}
    words = (
        word["word"] or f"%{numbers.setdefault(word['name'], len(numbers))}"
        for line in lines
        for word in _WORD.finditer(line)
        if word.lastgroup
    )
    return digest(*words)


def _look(finding: Finding, lines: Sequence[str] | None) -> tuple[str, ...]:
    text = " ".join(islice(_tokens(finding.location, lines or ()), _MOST_TOKENS))
    return finding.rule, finding.function, finding.op, text


def _ranked(file: FileResult, keys: Sequence[tuple[str, ...]]) -> list[str]:
    """The digest of each finding's key. Findings with equal keys are numbered from the top of the file."""
    result = [""] * len(keys)
    seen: Counter[tuple[str, ...]] = Counter()
    for index in sorted(range(len(keys)), key=lambda index: file.findings[index].location[:4]):
        result[index] = digest(*keys[index], str(seen[keys[index]]))
        seen[keys[index]] += 1
    return result


def ranked_fingerprints(file: FileResult, lines: Sequence[str] | None) -> list[str]:
    """From the text alone, as baselines of format 1 hold them."""
    return _ranked(file, [_look(finding, lines) for finding in file.findings])


def fingerprints(file: FileResult, lines: Sequence[str] | None) -> list[str]:
    """One fingerprint for each of `file.findings`, in that order, and unique within the file.

    The path is no part of it. Findings that look alike, as a compiler's loads do, are told apart by their
    faults, so that a new one does not take the fingerprint of the one below it.
    """
    looks = [_look(finding, lines) for finding in file.findings]
    alike = Counter(looks)
    pairs = zip(looks, file.findings, strict=True)
    return _ranked(file, [look + finding.covers if alike[look] > 1 else look for look, finding in pairs])
