"""One line per finding, in the shape that editors and `grep` know from compilers."""

from asynclint.report.model import Report, ReportedFinding
from asynclint.report.style import paint
from asynclint.report.wording import headline, printable


def one_line(entry: ReportedFinding, colour: bool = False) -> str:
    finding = entry.finding
    place = paint(printable(str(entry.primary.place)), "strong", colour)
    return f"{place}: {paint(f'{finding.level}[{finding.rule}]', finding.level, colour)}: {headline(finding)}"


def write(report: Report) -> str:
    return "".join(f"{one_line(entry, report.colour)}\n" for entry in report.entries)
