"""Measures `asynclint check --fix` on the race cases of a labelled corpus.

The folder holds `cases.jsonl`, one case a line: its `set`, its `file`, what to `expect`, and perhaps a
`chipset` and an `edit` of the form [line, old, new].
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RACES = ("race", "read-before-wait", "missing-barrier", "overwrite-in-use", "conflicting-writes")
COLUMNS = ("cases", "clean", "stable", "parsed", "still parse", "weakened", "by its count", "count restored")
IREE_OPT = shutil.which("iree-opt") or shutil.which("iree-opt", path=Path(sys.executable).parent)


class Case(NamedTuple):
    group: str
    label: str
    chipset: str
    text: str
    unedited: str
    weakened_line: int | None  # of a wait whose count the edit has raised


def read_cases(folder: Path) -> Iterator[Case]:
    for row in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
        if row.get("expect") in RACES:
            unedited = (folder / row["file"]).read_text()
            lines, label, weakened = unedited.split("\n"), row["file"], None
            if "edit" in row:
                number, old, new = row["edit"]
                lines[number - 1] = lines[number - 1].replace(old, new)
                label += f":{number} ({old!r} to {new!r})"
                weakened = number if "wait" in new else None
            yield Case(row["set"], label, row.get("chipset", ""), "\n".join(lines), unedited, weakened)


def fix(cases: dict[Path, Case], jobs: int) -> set[Path]:
    """Returns the files that have no error and no warning afterwards."""
    batches, clean = defaultdict(list), set()
    for path, case in cases.items():
        batches[case.chipset].append(str(path))
    for chipset, paths in batches.items():
        command = [sys.executable, "-m", "asynclint", "check", "--fix", "--isolated", "--no-cache", "-q"]
        command += ["--format", "json", "-j", str(jobs), *(["--chipset", chipset] if chipset else []), *paths]
        for file in json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["files"]:
            if all(finding["level"] == "note" for finding in file["findings"]):
                clean.add(Path(file["path"]))
    return clean


def parses(text: str) -> bool:
    command = [str(IREE_OPT), "--allow-unregistered-dialect"]
    return subprocess.run(command, input=text.encode(), capture_output=True).returncode == 0


def changes_only_the_count(case: Case, fixed: str) -> bool:
    before, after = case.text.split("\n"), fixed.split("\n")
    changed = [n for n, (old, new) in enumerate(zip(before, after, strict=False), 1) if old != new]
    return changed == [case.weakened_line] and re.sub(r"\d+", "", case.text) == re.sub(r"\d+", "", fixed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="the folder of the corpus")
    parser.add_argument("sets", nargs="*", help="the sets to run (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--no-parse", action="store_true", help="do not run iree-opt")
    args = parser.parse_args()
    chosen = [case for case in read_cases(args.cases) if not args.sets or case.group in args.sets]
    with tempfile.TemporaryDirectory() as scratch:
        cases = {Path(scratch, f"{number}.mlir"): case for number, case in enumerate(chosen)}
        for path, case in cases.items():
            path.write_text(case.text)
        start = time.perf_counter()
        clean = fix(cases, args.jobs)
        seconds = time.perf_counter() - start
        first = {path: path.read_text() for path in cases}
        fix(cases, args.jobs)
        second = {path: path.read_text() for path in cases}
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for path, case in cases.items():
        parsed = IREE_OPT is not None and not args.no_parse and parses(case.text)
        weakened = case.weakened_line is not None
        stable, still = first[path] == second[path], parsed and parses(first[path])
        by_count = weakened and path in clean and changes_only_the_count(case, first[path])
        facts = (True, path in clean, stable, parsed, still, weakened, by_count)
        row = dict(zip(COLUMNS, (*facts, weakened and first[path] == case.unedited), strict=True))
        table[case.group].update({name: int(holds) for name, holds in row.items()})
        if not (path in clean and stable and parsed == still and weakened == by_count):
            print(f"falls short: {case.label}: {', '.join(name for name in row if row[name])}")
    print(f"| set | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
    for name, counts in (*sorted(table.items()), ("all", sum(table.values(), Counter()))):
        print(f"| {name} | {' | '.join(str(counts[column]) for column in COLUMNS)} |")
    print(f"\nThe first run took {seconds:.1f} s with -j {args.jobs}.")


if __name__ == "__main__":
    main()
