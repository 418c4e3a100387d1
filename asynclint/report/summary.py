"""The closing line of a run."""

from collections import Counter
from collections.abc import Sequence

from asynclint.checks.finding import FileResult
from asynclint.report.wording import LEVELS, plural


def totals(files: Sequence[FileResult]) -> dict[str, int]:
    kernels = [kernel for file in files for kernel in file.kernels]
    levels = Counter(finding.level for file in files for finding in file.findings)
    return {
        "files": len({file.source or file.path for file in files}),
        "kernels": len(kernels),
        "transfers": sum(kernel.transfers for kernel in kernels),
        "undecided_kernels": sum(kernel.verdict == "undecided" for kernel in kernels),
        **{f"{level}s": levels[level] for level in LEVELS},
    }


def summary(files: Sequence[FileResult], left_out: int = 0) -> str:
    """The closing line, with no newline. A run that saw no transfer says so, and never reads as clean."""
    total = totals(files)
    found = ", ".join(plural(total[f"{level}s"], level) for level in LEVELS if total[f"{level}s"])
    line = (
        f"Checked {plural(total['files'], 'file')}"
        f" ({plural(total['kernels'], 'kernel')}, {plural(total['transfers'], 'transfer')},"
        f" {plural(total['undecided_kernels'], 'undecided kernel')}):"
        f" {found or ('no findings' if total['transfers'] else 'nothing to check')}."
    )
    return f"{line} Ignore rules left out {plural(left_out, 'file')}." if left_out else line
