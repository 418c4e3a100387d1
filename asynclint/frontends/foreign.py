"""Languages that no front end reads. A transfer in one must not pass as "nothing to check"."""

from typing import NamedTuple


class ForeignLanguage(NamedTuple):
    title: str
    instead: str  # what to give asynclint instead
    telling_line: str  # as in `Frontend`
    suffixes: tuple[str, ...] = ()


FOREIGN_LANGUAGES = (
    ForeignLanguage(
        "a Git LFS pointer",
        "run `git lfs pull`, and check the file that it stands for",
        r"version https://git-lfs\.",
    ),
    ForeignLanguage(
        "Python",
        "check its kernels with `asynclint run --chipset CHIP FILE`",
        r"import \w|from [\w.]+ import |def \w+\(|#![^\n]*python",
        (".py",),
    ),
    ForeignLanguage(
        "HIP or C++",
        "give its LLVM IR, from `hipcc --offload-device-only -S -emit-llvm -gline-tables-only`",
        r'#[ \t]*include[ \t]*[<"]|(?:extern "C" )?__(?:global|device)__\s',
        (".hip", ".cu", ".cpp", ".cc", ".h", ".hpp"),
    ),
)
