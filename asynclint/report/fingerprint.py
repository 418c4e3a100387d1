"""Names for findings that outlast the edits, and regenerations, that do not change the fault."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice

from asynclint.checks.finding import FileResult
from asynclint.syntax.source import Location

_TOKEN = re.compile(
    r"""(?P<comment>//)
      | (?P<end>\{|loc\s*\()  # attributes, a region or a location: all change when the fault does not
      | (?P<name>[%^\#!][\w$.-]+)
      | "(?:[^"\\]|\\.)*" | [\w$.]+ | \S""",
    re.VERBOSE,
)
_NUMBERING = re.compile(r"[\d_]+")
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


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode("utf-8", "surrogatepass")).hexdigest()[:32]


def fingerprints(file: FileResult, lines: Sequence[str] | None) -> list[str]:
    """One fingerprint for each of `file.findings`, in that order, and unique within the file.

    The path is no part of it. Findings that are otherwise alike are numbered from the top of the file.
    """
    result = [""] * len(file.findings)
    seen: Counter[tuple[str, ...]] = Counter()
    for index, finding in sorted(enumerate(file.findings), key=lambda pair: pair[1].location[:4]):
        text = " ".join(islice(_tokens(finding.location, lines or ()), _MOST_TOKENS))
        key = (finding.rule, finding.function, finding.op, text)
        result[index] = digest(*key, str(seen[key]))
        seen[key] += 1
    return result
