"""Checks mutants of MLIR, LLVM IR or assembly: `python -m tests.fuzz PATH... --minutes M --seed S`.

A fault is an `internal-error`, an exception, a hang, or a mutant that passes though part of it was skipped.
Mutant N of a seed and a corpus is always the same, and `--only N` prints it.
"""

import argparse
import random
import re
import resource
import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from asynclint.api import check_text
from asynclint.frontends.amdgcn import AMDGCN
from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers, split_chunks
from asynclint.frontends.mlir.syntax.statements import parse_module
from tests import fuzz_amdgcn, fuzz_llvm
from tests.fuzz_mutations import mutate

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//(?! RUN:| -----).*')
_NOT_CODE = re.compile(r'("(?:\\.|[^"\\\n])*")|//.*|\{-#(?s:.*?)#-\}')
_RESULTS = r"^ *(?:%[\w:, %]+= *)?\"?"
_TRANSFER = re.compile(
    _RESULTS + r"(?:amdgpu|rocdl)\.[\w.]*(?:(?:to|from|load|async)[._]lds)[\w.]*\"?[ (]", re.MULTILINE
)
_ACCESS = re.compile(_RESULTS + r"(?:memref|vector|llvm|affine)\.(?:load|store)\"?[ (] *%", re.MULTILINE)


class Sample(NamedTuple):
    path: Path
    text: str
    language: ModuleType | None = None  # what damages and judges a sample that is not MLIR


class Hang(BaseException):
    """Not an `Exception`, which `check` would report as an internal error."""


def read_corpus(paths):
    """The chunks that hold transfers, without the comments that mutations would be wasted on."""
    files = sorted(file for path in paths for file in (path.rglob("*.mlir") if path.is_dir() else [path]))
    return [
        Sample(file, re.sub(r"\n\s*\n", "\n", _COMMENT.sub(lambda match: match[1] or "", chunk.text)))
        for file in files
        for chunk in split_chunks(file.read_text(encoding="utf-8"))
        if may_hold_transfers(chunk.text)
    ]


def read_llvm_corpus(paths):
    files = sorted(file for path in paths for file in (path.rglob("*.ll*") if path.is_dir() else [path]))
    return [
        Sample(file, fuzz_llvm.without_comments(file.read_text(encoding="utf-8")), fuzz_llvm)
        for file in files
    ]


def read_assembly_corpus(paths):
    files = sorted(file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return [
        Sample(file, fuzz_amdgcn.without_comments(file.read_text(encoding="utf-8")), fuzz_amdgcn)
        for file in files
        if file.suffix in AMDGCN.suffixes
    ]


def mutant(corpus, seed, number):
    rng = random.Random(f"{seed}/{number}")
    # Small samples give more mutants a minute.
    sample, donor = rng.choices(corpus, [1 / max(len(each.text), 3000) for each in corpus], k=2)
    damage = sample.language.mutate if sample.language else mutate
    return sample._replace(text=damage(rng, sample.text, donor.text))


def skipped_part(text, result):
    """What a check that passed has not looked at, if anything."""
    transfers = 0
    for chunk in split_chunks(text):
        code = _NOT_CODE.sub(lambda match: match[1] or re.sub(".", " ", match[0]), chunk.text)
        if own := list(_TRANSFER.finditer(code)):
            transfers += len(own)
            starts = {code.rfind("\n", 0, op.end - len(op.text)) + 1 for op in parse_module(code)[0].ops}
            if any(match.start() not in starts for match in (*own, *_ACCESS.finditer(code))):
                return "a transfer or an access is taken for a part of another op"
    if transfers and not any(kernel.transfers for kernel in result.kernels):
        return "no transfer is counted"
    return None


def judge(sample):
    """The verdict on a mutant, and the fault in asynclint that it shows, if any."""
    result = check_text(sample.text, name=sample.path)
    rules = {finding.rule for finding in result.findings if finding.level != "note"}
    for finding in result.findings:
        if finding.rule == "internal-error":
            return finding.rule, finding.message.partition(": ")[2]
    if not rules:
        return "passed", (sample.language.skipped_part if sample.language else skipped_part)(
            sample.text, result
        )
    return next((rule for rule in ("syntax-error", "undecided") if rule in rules), "other findings"), None


@contextmanager
def cpu_limit(seconds):
    def stop(_, frame):
        raise Hang(f"hang (in {frame.f_code.co_name}, {Path(frame.f_code.co_filename).name})")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def campaign(corpus, options):
    verdicts, faults = Counter(), Counter()
    deadline, slowest = time.monotonic() + 60 * options.minutes, (0, 0)
    for number in count():
        if time.monotonic() > deadline:
            break
        sample, started = mutant(corpus, options.seed, number), time.process_time()
        try:
            with cpu_limit(options.hang):
                verdict, fault = judge(sample)
        except (Hang, Exception) as error:
            verdict, fault = "no result", f"{type(error).__name__}: {error}"
        slowest = max(slowest, (time.process_time() - started, number))
        verdicts[verdict] += 1
        if fault:
            kind = fault.rpartition("(in ")[2]
            faults[kind] += 1
            if faults[kind] <= 3:
                print(f"mutant {number} of {sample.path}: {fault[:300]}", flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    kept = options.keep / f"{options.seed}-{number}{sample.path.suffix}"
                    kept.write_text(sample.text, encoding="utf-8")
    print(
        f"{verdicts.total():,} mutants of {len(corpus):,} samples in {time.process_time():.0f} s of CPU time"
    )
    print(", ".join(f"{verdict}: {total:,}" for verdict, total in verdicts.most_common()))
    print(
        f"slowest: mutant {slowest[1]}, {slowest[0]:.1f} s; faults: {faults.total()} of {len(faults)} kinds"
    )
    return bool(faults)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--llvm", action="store_true", help="take the files of LLVM IR, not those of MLIR")
    parser.add_argument("--amdgcn", action="store_true", help="take those of assembly")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hang", type=float, default=60, help="the CPU seconds that one mutant may take")
    parser.add_argument("--memory", type=int, default=3, help="the GiB of address space for the run")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the first three mutants of each kind of fault"
    )
    parser.add_argument("--only", type=int, metavar="N", help="print mutant N, and check nothing")
    options = parser.parse_args()
    read = read_assembly_corpus if options.amdgcn else read_llvm_corpus if options.llvm else read_corpus
    if not (corpus := read(options.paths)):
        parser.error("no file holds a transfer")
    if options.only is not None:
        print(mutant(corpus, options.seed, options.only).text)
        return 0
    resource.setrlimit(resource.RLIMIT_AS, (options.memory << 30,) * 2)
    return campaign(corpus, options)


if __name__ == "__main__":
    sys.exit(main())
