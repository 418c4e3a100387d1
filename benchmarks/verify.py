"""Times `verify` on a pair of files against `check` on the same two, by turns.

    python benchmarks/verify.py BEFORE AFTER [--runs 9]

It exits with 1 if `verify` takes more than three times as long.
"""

import argparse
import subprocess
import sys
import time
from statistics import median

_MOST = 3.0


def _seconds(*args: str) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "asynclint", *args], capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    files = (options.before, options.after)
    pairs = [
        (_seconds("verify", *files), _seconds("check", "--no-cache", "-j", "1", *files))
        for _ in range(max(options.runs, 1))
    ]
    verify, check = map(median, zip(*pairs, strict=True))
    print(f"verify {verify:.2f} s, check {check:.2f} s, ratio {verify / check:.2f} (medians of {len(pairs)})")
    return int(verify > _MOST * check)


if __name__ == "__main__":
    sys.exit(main())
