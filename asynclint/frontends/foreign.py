"""Languages that no front end reads. A transfer in one must not pass as "nothing to check"."""

from typing import NamedTuple

_EARLIER_STAGE = (
    "check the MLIR that it was made from, such as Triton's `MLIR_ENABLE_DUMP=1` log"
    " or IREE's dump after `iree-convert-to-rocdl`"
)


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
        "assembly",
        _EARLIER_STAGE,
        r"[ \t]*(?:[\w.$]+:[ \t]*)?(?i:\.(?:amdgcn_target|amdhsa_kernel|globl)\b|s_(?:endpgm|waitcnt)\b"
        r"|(?:[sv]|ds|buffer|global|flat|tensor|cluster)_\w+[ \t]+(?:[sv][\d[]|m0\b))",
        (".s", ".asm", ".amdgcn", ".rocmasm"),
    ),
    ForeignLanguage(
        "Python",
        "check the MLIR that its compiler dumps, with `MLIR_ENABLE_DUMP=1` for Triton"
        " or `FLYDSL_DUMP_IR=1` for FlyDSL",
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
