"""Times asynclint against MLIR's own parser and verifier, in turn and on the same cores.

    python benchmarks/speed.py WORK [--real FOLDER] [--loop FILE] [--runs 5] [--only WORD]

Run it with the Python of an environment that has asynclint installed (not editable), and
iree-base-compiler. The inputs are made in WORK on the first run. FOLDER holds other real kernels.
Exits with 1 if a ratio is above its target.
"""

import argparse
import os
import re
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import inputs

_SCRIPTS = Path(sysconfig.get_path("scripts"))
_FORMATS = ("text", "concise", "sarif", "json", "github", "gitlab")
Command = list[str | Path]


class Row(NamedTuple):
    work: str
    ours: list[Command]
    peer: str
    theirs: list[Command]
    most: float | None = None  # the target for our time over the peer's


def _run(command: Command) -> int:
    """Returns the peak memory of the largest process, in KiB."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        complaint = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    # Only asynclint has an exit code for findings.
    if os.waitstatus_to_exitcode(status) > (Path(command[0]).name == "asynclint"):
        sys.exit(f"{command} failed: {complaint.decode()[-500:]}")
    return usage.ru_maxrss


def _time(commands: list[Command]) -> tuple[float, int]:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        peak = max(pool.map(_run, commands))
    return time.perf_counter() - start, peak


def _prepare(work: Path) -> None:
    for folder in ("iree", "plain"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    for number in range(1000):
        (work / "plain" / f"{number}.mlir").write_text(inputs.plain_function(number))
    (work / "tiny.mlir").write_text(inputs.tiny_kernel())
    (work / "trips-7.mlir").write_text(inputs.looping_kernel(7))
    (work / "trips-600000.mlir").write_text(inputs.looping_kernel(600_000))
    (work / "small-faulty.mlir").write_text(inputs.looping_kernel(100, count=1))
    (work / "large.mlir").write_text(inputs.unrolled_kernel(50_000))
    (work / "large-faulty.mlir").write_text(inputs.unrolled_kernel(50_000, [2_500]))
    (work / "riddled-faulty.mlir").write_text(inputs.unrolled_kernel(50_000, range(5_000)))
    if not (work / "passes.log").exists():
        inputs.write_iree_kernels(_SCRIPTS / "iree-compile", work / "iree", 108)
        (work / "passes.log").write_text(inputs.iree_pass_log(_SCRIPTS / "iree-compile"))


def _rows(work: Path, real: Path | None, long_loop: Path | None) -> Iterator[Row]:
    package = find_spec("iree.compiler")
    assert package and package.origin
    native, command = Path(package.origin).parent / "_mlir_libs" / "iree-opt", _SCRIPTS / "iree-opt"
    tool = _SCRIPTS / "asynclint"

    def check(path: Path, *flags: str) -> list[Command]:
        return [[tool, "check", "--no-cache", *flags, path]]

    def verifier(program: Path, *paths: Path) -> list[Command]:
        return [[program, path, "-o", os.devnull] for path in paths]

    folder, plain, large = work / "iree", work / "plain", work / "large.mlir"
    kernels = sorted(folder.iterdir(), key=lambda path: path.stat().st_size)
    one = kernels[3 * len(kernels) // 4]
    name = f"{len(kernels)} IREE kernels, {sum(path.read_text().count(chr(10)) for path in kernels):,} lines"
    yield Row(f"{name}, cold", check(folder), "`iree-opt` command", verifier(command, *kernels), 1 / 4)
    yield Row("The same, cold", check(folder), "native binary", verifier(native, *kernels), 0.8)
    yield Row(
        "The same, cached", [[tool, "check", folder]], "native binary", verifier(native, *kernels), 1 / 5
    )
    yield Row("One IREE kernel", check(one), "`iree-opt` command", verifier(command, one), 2.5)
    yield Row(
        "1,000 files with no transfer",
        check(plain),
        "native binary",
        verifier(native, *plain.iterdir()),
        1 / 10,
    )
    for flag in ("--version", "--help", "explain"):
        yield Row(f"`{flag}`", [[tool, flag]], "`python -c pass`", [[sys.executable, "-c", "pass"]], 5)
    yield Row(
        "600,000 trips", check(work / "trips-600000.mlir"), "7 trips", check(work / "trips-7.mlir"), 1.3
    )
    if long_loop:
        (work / "shortened.mlir").write_text(re.sub(r"\b600000\b", "7", long_loop.read_text()))
        yield Row(
            f"600,000 trips ({long_loop.name})",
            check(long_loop),
            "7 trips",
            check(work / "shortened.mlir"),
            1.3,
        )
    dumps = (work / "passes.log").read_text().count("// -----// IR Dump")
    yield Row(f"A pass log of {dumps} dumps", check(work / "passes.log"), "one IREE kernel", check(one), 5)
    yield Row(
        "A 50,000-line unrolled kernel", check(large), "`iree-opt` command", verifier(command, large), 5
    )
    if real:
        slowest = max(real.rglob("*.mlir"), key=lambda path: min(_time(check(path))[0] for _ in range(2)))
        yield Row(
            f"The slowest real kernel ({slowest.name})",
            check(slowest),
            "a ten-line kernel",
            check(work / "tiny.mlir"),
            3,
        )
    for size in ("small", "large", "riddled"):
        path = work / f"{size}-faulty.mlir"
        api = f"import asynclint.api as api; api.check_paths({str(path)!r})"
        others: dict[str, list[Command]] = {
            f"`--format {each}`": check(path, "--format", each) for each in _FORMATS[1:]
        }
        others["`--diff`"] = check(path, "--diff")
        others["`lower`"] = [[tool, "lower", path]]
        others["`verify`"] = [[tool, "verify", path]]
        others["`timeline`"] = [[tool, "timeline", path, "-o", work / "timeline.html"]]
        others["Python API"] = [[sys.executable, "-P", "-c", api]]  # -P: not the checkout's copy
        for label, commands in others.items():
            yield Row(f"{label}, {size} racy kernel", commands, "`check`", check(path))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--loop", type=Path, help="another kernel with a loop bound of 600000")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="run the rows that have this word")
    options = parser.parse_args()
    os.environ["ASYNCLINT_CACHE_DIR"] = str(options.work / "cache")
    _prepare(options.work)
    print("| Work | Against | Time ratio | Target | Seconds | Peak MB |\n|---|---|---|---|---|---|")
    missed = False
    for row in (row for row in _rows(options.work, options.real, options.loop) if options.only in row.work):
        ours: list[tuple[float, int]] = []
        theirs: list[tuple[float, int]] = []
        _time(row.ours)  # fills the page cache, and asynclint's own where the row uses it
        while len(ours) < options.runs and (len(ours) < 2 or sum(each[0] for each in ours + theirs) < 15):
            ours.append(_time(row.ours))
            theirs.append(_time(row.theirs))
        mine, peer = (median(seconds for seconds, _ in side) for side in (ours, theirs))
        is_missed = row.most is not None and mine / peer > row.most
        target = "" if row.most is None else f"{row.most:g}" + " (missed)" * is_missed
        missed |= is_missed
        peaks = " / ".join(str(max(peak for _, peak in side) // 1024) for side in (ours, theirs))
        print(
            f"| {row.work} | {row.peer} | {mine / peer:.2f} | {target} | {mine:.2f} / {peer:.2f} | {peaks} |",
            flush=True,
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
