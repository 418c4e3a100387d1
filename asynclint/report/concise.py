"""One line per finding, in the shape that editors and `grep` know from compilers."""

from asynclint.report.model import Report, ReportedFinding
from asynclint.report.source_view import line_name
from asynclint.report.style import paint
from asynclint.report.wording import headline, printable


def one_line(entry: ReportedFinding, colour: bool = False) -> str:
    finding = entry.finding
    place = paint(printable(str(entry.primary.place)), "strong", colour)
    shown = entry.primary.shown
    caller = printable(f" (from {line_name(shown)})") if shown and shown != entry.primary.place else ""
    level = paint(f"{finding.level}[{finding.rule}]", finding.level, colour)
    return f"{place}: {level}: {headline(finding)}{caller}"


def write(report: Report) -> str:
    return "".join(f"{one_line(entry, report.colour)}\n" for entry in report.entries)
