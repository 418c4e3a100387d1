"""Other spellings of a kernel, which must get the same verdict."""

import re
from functools import cache

try:
    from flydsl._mlir import ir, passmanager
except ImportError:
    ir = passmanager = None

HAS_UPSTREAM = ir is not None
TO_CF = "convert-scf-to-cf"
# The lowering gives each helper a C wrapper that nothing calls, which would be checked as a second kernel.
TO_LLVM = (
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "gpu.module(convert-gpu-to-rocdl{{chipset={chip}}},symbol-dce),reconcile-unrealized-casts"
)


def renamed(text, chip):
    names = {}
    text = re.sub(r"%\w+", lambda match: names.setdefault(match[0], f"%x.{997 * len(names) % 10007}"), text)
    return re.sub(r"@(\w+)", r"@other_\1", text)


def reindented(text, chip):
    """Breaks lines inside ops, and joins some ops on one line."""
    lines = [line.strip().replace(" : ", "\n\t: ").replace(", %", ",\n %") for line in text.splitlines()]
    return "".join(line + ("\n\n", "  ", "\n\t\t")[number % 3] for number, line in enumerate(lines))


@cache
def context():
    shared = ir.Context()
    shared.enable_multithreading(False)
    return shared


def upstream(text, passes="", generic=False):
    with context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return module.operation.get_asm(print_generic_op_form=generic)


def generic(text, chip):
    return upstream(text, generic=True)


def branches(text, chip):
    return upstream(text, TO_CF)


def llvm(text, chip):
    return upstream(text, TO_LLVM.format(chip=chip))


TEXTUAL = (renamed, reindented)
LOWERINGS = (branches, llvm)
UPSTREAM = (generic, *LOWERINGS)
AVAILABLE = TEXTUAL + UPSTREAM if HAS_UPSTREAM else TEXTUAL
