"""Times asynclint on compiled kernels, against MLIR's own parser and against llvm-mc.

    python -m benchmarks.production FOLDER [--total 12] [--median 7] [--worst 150] [--llvm-mc PROGRAM]

It needs the flydsl wheel, whose `Module.parse` is the parser. Both sides are timed by their CPU time, in a
process that has its modules and dialects loaded, and that has seen none of the files. Exits with 1 if a ratio
is above its target.
"""

import argparse
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from flydsl._mlir import ir

from asynclint.api import check_text
from tests import fuzz_shapes

_ASSEMBLY_TARGET = 5


def _context() -> ir.Context:
    context = ir.Context()
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    context.load_all_available_dialects()
    return context


def _parse_times(texts: list[str]) -> list[float | None]:
    """None for a text that this version of MLIR rejects."""
    times: list[float | None] = []
    for text in texts:
        context = _context()
        started = time.process_time()
        try:
            module = ir.Module.parse(text, context)
        except ir.MLIRError:
            module = None
        times.append(None if module is None else time.process_time() - started)
    return times


def _check_times(texts: list[str]) -> list[float]:
    times = []
    for text in texts:
        started = time.process_time()
        check_text(text)
        times.append(time.process_time() - started)
    return times


def _afresh(measure, texts: list[str]) -> list:
    """In a process of its own, so that no run profits from another's caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, texts).result()


def _assemble(program: str, text: str) -> float:
    chip = re.search(r"gfx\w+", text)[0]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [program, "-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-filetype=obj", "-o", os.devnull]
    subprocess.run(command, input=text, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _row(work: str, ours: float, theirs: float, target: float | None) -> bool:
    is_missed = target is not None and ours / theirs > target
    shown = "" if target is None else f"{target:g}{' (missed)' * is_missed}"
    print(f"| {work} | {ours / theirs:.1f} | {shown} | {ours:.3f} / {theirs:.3f} |")
    return is_missed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="has the .mlir files")
    for name in ("total", "median", "worst"):
        parser.add_argument(f"--{name}", type=float, help=f"the target for the {name} ratio")
    parser.add_argument("--llvm-mc", help="also time a kernel of 30,000 instructions against this program")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.mlir"))
    texts = [path.read_text() for path in paths]
    check_text(fuzz_shapes.ring_loops(1))
    rows = zip(paths, _afresh(_check_times, texts), _afresh(_parse_times, texts), strict=True)
    timed = sorted((row for row in rows if row[2]), key=lambda row: row[1] / row[2])
    if not timed:
        sys.exit("this flydsl's parser rejects every file; Triton 3.9's modules need flydsl 0.5.0")
    lines = sum(path.read_text().count("\n") for path, _, _ in timed)
    print("| Work | Time ratio | Target | CPU seconds |\n|---|---|---|---|")
    totals = (sum(row[side] for row in timed) for side in (1, 2))
    missed = [
        _row(f"{len(timed)} of {len(paths)} modules, {lines:,} lines", *totals, options.total),
        _row("The median module", *timed[len(timed) // 2][1:], options.median),
        _row(f"The worst ({timed[-1][0].name})", *timed[-1][1:], options.worst),
    ]
    if options.llvm_mc:
        check_text(fuzz_shapes.assembly(100))
        text = fuzz_shapes.assembly(30_000)
        ours = median(_afresh(_check_times, [text])[0] for _ in range(3))
        theirs = median(_assemble(options.llvm_mc, text) for _ in range(3))
        missed.append(_row("30,000 instructions of assembly", ours, theirs, _ASSEMBLY_TARGET))
    return any(missed)


if __name__ == "__main__":
    sys.exit(main())
