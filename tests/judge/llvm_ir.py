"""Translates the judge's kernels to LLVM IR, and compares the verdicts on the two forms.

`python -m tests.judge.llvm_ir --kernels 1000` exits with 1 if any differ.
"""

import argparse
import sys
from collections import Counter

from tqdm import tqdm

from asynclint.api import check_text

from . import variants
from .generate import MIX, numbered_kernel
from .printer import print_kernel
from .properties import verdict


def translated(text, chip):
    """The device code, by upstream's lowering and translation. It names no chip, and has no launches."""
    from flydsl._mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir

    with variants.context():
        module = variants.ir.Module.parse(variants.llvm(text, chip))
        (device,) = (op.operation for op in module.body.operations if op.operation.name == "gpu.module")
        return translate_module_to_llvmir(device)


def verdicts(kernel, translate=translated):
    """On the MLIR, and on the LLVM IR."""
    text = print_kernel(kernel).text
    device = translate(text, kernel.chip)
    launches = (
        verdict(check_text(device, chipsets=[kernel.chip], workgroup_size=size), with_rules=False)
        for size in kernel.launches or [None]
    )
    worst = max(launches, key=lambda each: (each != "proved", each == "faulty"))
    return verdict(check_text(text), with_rules=False), worst


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.judge.llvm_ir", description=__doc__)
    parser.add_argument("--kernels", type=int, default=1000, metavar="N", help="how many (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="which series (default: 0)")
    parser.add_argument("--only", type=int, metavar="NUMBER", help="print this kernel's LLVM IR")
    options = parser.parse_args(arguments)
    if options.only is not None:
        kernel = numbered_kernel(options.seed, options.only, MIX)
        print(translated(print_kernel(kernel).text, kernel.chip))
        return 0
    counts = Counter()
    for number in tqdm(range(options.kernels), disable=None, leave=False):
        kernel = numbered_kernel(options.seed, number, MIX)
        ours, theirs = verdicts(kernel)
        counts[ours if ours == theirs else "different"] += 1
        if ours != theirs:
            tqdm.write(
                f"kernel {number} ({kernel.family}, {kernel.chip}): '{ours}', but '{theirs}' as LLVM IR"
            )
    print(", ".join(f"{name}: {count:,}" for name, count in counts.most_common()))
    return 1 if counts["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
