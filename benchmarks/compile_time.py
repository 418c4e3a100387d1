"""Times the check of each kernel's IR and assembly against the compilation that made them.

    python benchmarks/compile_time.py SCRIPT.py [--chipset gfx950] [--target 0.15]

SCRIPT compiles or launches Triton kernels, and gets an empty Triton cache. Both sides are timed by their CPU
time, in this process, with their modules loaded. Exits with 1 if the ratio is above the target.
"""

import argparse
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

import triton
from triton.experimental import gluon  # noqa: F401

from asynclint.compilers.capture import capture, compilable_chip
from asynclint.compilers.checking import plan_kernels
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.run import run_plans
from asynclint.project.settings import Layer
from asynclint.project.tasks import load_analysis


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("script", type=Path)
    parser.add_argument("--chipset", default="gfx950")
    parser.add_argument("--target", type=float, default=0.15)
    options = parser.parse_args()
    sys.argv, sys.path[:0] = [str(options.script)], [str(options.script.parent)]
    kernels = []
    load_analysis()
    with (
        tempfile.TemporaryDirectory() as cache,
        capture(compilable_chip(options.chipset), on_kernel=kernels.append, on_problem=sys.exit),
    ):
        os.environ["TRITON_CACHE_DIR"] = triton.knobs.cache.dir = cache
        started = time.process_time()
        runpy.run_path(str(options.script), run_name="__main__")
        theirs = time.process_time() - started
    started = time.process_time()
    run_plans(plan_kernels(kernels, ConfigResolver(Layer())))
    ours = time.process_time() - started
    print(f"{len(kernels)} kernels: {ours / theirs:.2f} of the time to compile ({ours:.2f} / {theirs:.2f} s)")
    return ours / theirs > options.target


if __name__ == "__main__":
    sys.exit(main())
