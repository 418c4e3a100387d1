"""Phrases that the formats share, and the escaping of text that came from a checked file."""

import re
import unicodedata
from collections.abc import Sequence

from asynclint.checks.finding import Constant, Finding, Level, Witness

LEVELS: tuple[Level, ...] = ("error", "warning", "note")  # most severe first
_MOST_SETTINGS = 16  # of one list; a FlyDSL kernel can have dozens

# Controls, format characters (bidi overrides among them), surrogates, line and paragraph separators.
_HIDDEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# CI services obey `##[error]`, `##vso[...]` and `##teamcity[...]` anywhere in a line of the log.
_COMMAND = re.compile(r"(?<=#)#(?=\w*\[)")


def printable(text: str) -> str:
    """One line that cannot steer a terminal or a CI service, or reorder what is beside it."""
    if "##" in text:
        text = _COMMAND.sub(r"\\u0023", text)  # JSON that passes through here keeps its meaning
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _HIDDEN else char for char in text)


def leading_path(path: str) -> str:
    """A path that may start a line. GitHub Actions obeys a line that starts with `::`, even after blanks."""
    return f"./{path}" if path.lstrip().startswith(":") else path


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def noun(role: str) -> str:
    """What an op with this role is called."""
    return "store" if role == "write" else role


def describe(witness: Witness) -> str:
    parts = [f"wave {witness.wave}"]
    if witness.other_wave not in (None, witness.wave):
        parts[0] += f" against wave {witness.other_wave}"
    if len(witness.iteration) == 1:
        parts.append(f"iteration {witness.iteration[0]}")
    elif witness.iteration:
        parts.append(f"iteration {witness.iteration}")
    if witness.bytes:
        parts.append(f"bytes {witness.bytes}")
    if witness.values:
        parts.append("with " + ", ".join(f"{name} = {value}" for name, value in witness.values))
    return ", ".join(parts)


def settings(pairs: Sequence[tuple[str, Constant]]) -> str:
    shown = [f"{name}={value}" for name, value in pairs if value not in (None, "")]
    rest = [f"and {len(shown) - _MOST_SETTINGS} more"] if len(shown) > _MOST_SETTINGS else []
    return ", ".join(shown[:_MOST_SETTINGS] + rest)


def _builds(finding: Finding) -> list[tuple[str, str]]:
    """The kernel with what all its faulty builds have in common, then what sets each apart."""
    builds = [(*each.constants, *each.configuration, ("chip", each.chip)) for each in finding.builds]
    if not builds:
        return []
    common = set(builds[0]).intersection(*builds)
    first = finding.builds[0]
    parts = (first.constants, (*first.configuration, ("chip", first.chip)))
    shared = filter(None, (settings([pair for pair in part if pair in common]) for part in parts))
    own = dict.fromkeys(settings([pair for pair in each if pair not in common]) for each in builds)
    return [("kernel", "; ".join([finding.function, *shared])), *(("with", each) for each in own)]


def details(finding: Finding) -> list[tuple[str, str]]:
    """What follows a finding's message, as printable (heading, text) pairs."""
    pairs = (
        ("witness", describe(finding.witness) if finding.witness else ""),
        ("chipsets", ", ".join(finding.chipsets)),
        ("copies", f"{finding.copies:,} copies of this line have the fault" if finding.copies > 1 else ""),
        *_builds(finding),
        ("help", finding.remedy),
    )
    return [(heading, printable(text)) for heading, text in pairs if text]


def headline(finding: Finding) -> str:
    """The printable message, with its chips and copies, for formats that give a finding one line."""
    chips = f" (on {', '.join(finding.chipsets)})" if finding.chipsets else ""
    copies = f" ({finding.copies:,} copies)" if finding.copies > 1 else ""
    return printable(finding.message + chips + copies)
