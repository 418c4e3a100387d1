"""The closing line of a run."""

from collections import Counter
from collections.abc import Mapping, Sequence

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


def tally(total: Mapping[str, int], is_any_proved: bool = False) -> str:
    """Words for `totals`, but for the files. A run that checked nothing says so, and never reads as clean."""
    found = ", ".join(plural(total[f"{level}s"], level) for level in LEVELS if total[f"{level}s"])
    return (
        f"({plural(total['kernels'], 'kernel')}, {plural(total['transfers'], 'transfer')},"
        f" {plural(total['undecided_kernels'], 'undecided kernel')}):"
        f" {found or ('no findings' if total['transfers'] or is_any_proved else 'nothing to check')}."
    )


def summary(files: Sequence[FileResult], left_out: int = 0) -> str:
    """The closing line, with no newline."""
    total = totals(files)
    is_any_proved = any(kernel.verdict == "proved" for file in files for kernel in file.kernels)
    line = f"Checked {plural(total['files'], 'file')} {tally(total, is_any_proved)}"
    return f"{line} Ignore rules left out {plural(left_out, 'file')}." if left_out else line
