"""GitHub Actions workflow commands, which become annotations on the changed lines."""

from collections import Counter

from asynclint.report.concise import one_line
from asynclint.report.model import Report, ReportedFinding, foremost
from asynclint.report.wording import details, headline, plural, printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_MOST_PER_LEVEL = 10  # GitHub drops further annotations of a step without a word
_MOST_RELATED = 8
_LONGEST_MESSAGE = 4096

# A value name such as `%25` would otherwise be decoded.
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def _annotation(entry: ReportedFinding, report: Report) -> str:
    finding, place = entry.finding, entry.primary.place
    properties = {
        "file": printable(report.workspace.repository_path(place.path)),
        "line": place.line,
        "endLine": place.end_line,
    }
    if place.line == place.end_line:  # GitHub takes columns only within one line
        properties |= {"col": place.column, "endColumn": place.end_column}
    properties["title"] = f"asynclint ({finding.rule})"

    rows = [headline(finding)]
    rows += (f"{heading}: {text}" for heading, text in details(finding) if heading != "chipsets")
    if place != entry.primary.checked:
        rows.append(printable(f"{entry.primary.checked}: the generated op"))
    related = foremost(entry.related, _MOST_RELATED)
    rows += dict.fromkeys(printable(f"{spot.place}: {spot.label}") for spot in related)
    head = ",".join(f"{key}={str(value).translate(_PROPERTY)}" for key, value in properties.items())
    message = "\n".join(rows)[:_LONGEST_MESSAGE].translate(_DATA)
    return f"::{_COMMANDS[finding.level]} {head}::{message}"


def write(report: Report) -> str:
    annotations, rest = [], []
    seen: Counter[str] = Counter()
    for entry in report.entries:
        seen[entry.finding.level] += 1
        if seen[entry.finding.level] <= _MOST_PER_LEVEL:
            annotations.append(_annotation(entry, report))
        else:
            rest.append(f"- {one_line(entry)}")
    if rest:
        more = plural(len(rest), "more finding")
        rest.insert(0, f"GitHub shows {_MOST_PER_LEVEL} annotations of each level; {more}:")
    return "".join(f"{line}\n" for line in annotations + rest)
