"""What ten times the input costs: `python -m benchmarks.scaling [SHAPE...]`, from the repository's root.

Start-up is left out of both time and memory, since it would flatter the ratios. Exits with 1 if a ratio
is above its limit, or a kernel is not proved, which shows as a time of `inf`.
"""

import argparse
import multiprocessing
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from math import inf

from asynclint.api import check_text
from asynclint.source.garbage import collect_seldom
from tests.fuzz_shapes import SHAPES

MAX_RATIO = 12


def seconds(text):
    started = time.process_time()
    verdicts = {kernel.verdict for kernel in check_text(text).kernels}
    return time.process_time() - started if verdicts == {"proved"} else inf


def mebibytes(text):
    tracemalloc.start()
    check_text(text)
    return tracemalloc.get_traced_memory()[1] / (1 << 20)


def afresh(measure, text):
    """In a process of its own, so that no run profits from another's caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, text).result()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    shapes = {shape.__name__: shape for shape in SHAPES}
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(shapes))
    parser.add_argument("--runs", type=int, default=3, help="of each size; the best counts")
    options = parser.parse_args()
    if unknown := set(options.shapes) - shapes.keys():
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    collect_seldom()  # as the command does
    print("| Shape | Sizes | CPU seconds | Ratio | Peak MiB | Ratio |\n|---|---|---|---|---|---|")
    failed = False
    for name in options.shapes or shapes:
        shape = shapes[name]
        check_text(shape(4))
        sizes = SHAPES[shape] // 10, SHAPES[shape]
        texts = list(map(shape, sizes))
        times = [min(afresh(seconds, text) for _ in range(options.runs)) for text in texts]
        peaks = [afresh(mebibytes, text) for text in texts]
        cells = [f"`{name}`", "{:,} and {:,}".format(*sizes)]
        for small, large in (times, peaks):
            cells += [f"{small:.2f}, {large:.2f}", f"{large / small:.1f}"]
            failed |= not large / small < MAX_RATIO
        print(f"| {' | '.join(cells)} |", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
