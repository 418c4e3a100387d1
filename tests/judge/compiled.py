"""Compiles the judge's kernels with LLVM, and compares the verdicts on the MLIR and on the assembly.

Exits with 1 on a crash, or if a kernel that is proved in MLIR is faulty in assembly, unless
a known bug of LLVM explains it.
"""

import argparse
import gc
import hashlib
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from asynclint.api import check_text

from . import variants
from .__main__ import CheckFailed, at_least, guarded, workers
from .generate import MIX, numbered_kernel
from .printer import print_kernel
from .properties import Case, crashes, describe_finding

# The line tables let a finding in the assembly name its line of MLIR.
TO_ASSEMBLY = (
    variants.TO_LLVM + ",ensure-debug-info-scope-on-llvm-func{{emission-kind=LineTablesOnly}}"
    ",gpu-module-to-binary{{format=isa}}"
)
CRASH, FAULTY, UNDECIDED, NO_TRANSFERS, PROVED = "crash", "faulty", "undecided", "no transfers", "proved"
VERDICTS = (CRASH, FAULTY, UNDECIDED, PROVED, NO_TRANSFERS)  # the worst first
FENCING = re.compile(r"^ *(llvm.fence|gpu.barrier|amdgpu.lds_barrier).*", re.MULTILINE)


class NotCompiled(Exception):
    """LLVM refused the kernel, or aborted."""


def for_backend(kernel):
    """The kernel's MLIR, line for line, with what would otherwise be lost on the way to assembly."""
    text = print_kernel(kernel).text
    # An assumption leaves no trace, but a trap does.
    text = re.sub(r"llvm.intr.assume (%\w+) : i1", r"scf.if \1 {} else { llvm.intr.trap }", text)
    # LLVM would keep a copy of each helper that it has inlined, for callers in other files.
    text = re.sub(
        r"(func.func private .*) \{", r"\1 attributes {llvm.linkage = #llvm.linkage<internal>} {", text
    )
    if kernel.launches:  # they do not reach LLVM, which would compile for at most 256 threads
        bound = f'rocdl.flat_work_group_size = "1,{max(kernel.launches)}"'
        text = text.replace(") kernel {", f") kernel attributes {{{bound}}} {{")
    return text


def assembly_of(text, passes):
    from flydsl._mlir.dialects.gpu import ObjectAttr

    with variants.context():
        try:
            module = variants.ir.Module.parse(text)
            variants.passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        except variants.ir.MLIRError as error:
            raise NotCompiled(str(error)) from None
        (binary,) = (op for op in module.body.operations if op.operation.name == "gpu.binary")
        return bytes(ObjectAttr(binary.attributes["objects"][0]).object).decode()


class Compiler:
    """Runs LLVM in a process of its own, since its errors abort. `cache` is a folder for the assembly."""

    def __init__(self, cache=None):
        self.cache, self.release, self.process = cache, version("flydsl"), ProcessPoolExecutor(1)

    def close(self):
        self.process.shutdown()

    def __call__(self, text, chip):
        passes = TO_ASSEMBLY.format(chip=chip)
        key = hashlib.sha256(f"{self.release}{passes}{text}".encode()).hexdigest()
        if self.cache and (self.cache / f"{key}.s").exists():
            return (self.cache / f"{key}.s").read_text()
        try:
            assembly = self.process.submit(assembly_of, text, passes).result()
        except BrokenProcessPool:
            self.process = ProcessPoolExecutor(1)
            raise NotCompiled("LLVM aborted") from None
        if self.cache:
            self.cache.mkdir(parents=True, exist_ok=True)
            (self.cache / f"{key}.part").write_text(assembly)
            (self.cache / f"{key}.part").replace(self.cache / f"{key}.s")
        return assembly


class Outcome(NamedTuple):
    number: int
    family: str
    in_mlir: str
    in_assembly: str
    is_racy: bool  # as written, in the simulator
    detail: str  # the first finding in the assembly
    llvm_bug: str | None = None  # that explains a disagreement

    @property
    def disagrees(self):
        return (self.in_mlir, self.in_assembly) == (PROVED, FAULTY)

    @property
    def fails(self):
        return CRASH in (self.in_mlir, self.in_assembly) or (self.disagrees and not self.llvm_bug)

    def __str__(self):
        verdicts = f"{self.in_mlir} in MLIR, {self.in_assembly} in assembly"
        remarks = ", races as written" * self.is_racy + f", by LLVM's bug: {self.llvm_bug}" * bool(
            self.llvm_bug
        )
        return f"kernel {self.number} ({self.family}): {verdicts}{remarks}. {self.detail}".strip()


def worst_verdict(text, sizes=()):
    """Over these workgroup sizes, or else the declared one. Also returns the first finding."""
    try:
        results = [guarded(partial(check_text, workgroup_size=size), text) for size in sizes or [None]]
    except CheckFailed as error:
        return CRASH, str(error)
    found = [kernel.verdict for result in results for kernel in result.kernels]
    found += [CRASH for result in results if crashes(result)]
    findings = (each for result in results for each in result.findings if each.level != "note")
    return min(found, key=VERDICTS.index, default=NO_TRANSFERS), next(map(describe_finding, findings), "")


def compare(job):
    number, kernel, assembly = job
    case = Case(kernel)
    in_assembly, detail = worst_verdict(assembly, kernel.launches)
    return Outcome(number, kernel.family, worst_verdict(case.text)[0], in_assembly, bool(case.races), detail)


def fences_apart(text):
    """Of two adjacent fences that differ only in their address spaces, LLVM deletes the first."""
    return FENCING.sub(r"\g<0> rocdl.s.nop 0", text)


WORKAROUNDS = {"merged fences": fences_apart}


def llvm_bug_of(kernel, compile_):
    """The known bug of LLVM whose workaround leaves no fault in the kernel's assembly, if there is one."""
    text = for_backend(kernel)
    for bug, workaround in WORKAROUNDS.items():
        if worst_verdict(compile_(workaround(text), kernel.chip), kernel.launches)[0] not in (FAULTY, CRASH):
            return bug
    return None


def outcomes_of(kernels, compile_, spread=map):
    """Compares each of a dict of numbered kernels, but those that LLVM cannot compile."""

    def jobs():
        for number, kernel in kernels.items():
            try:
                yield number, kernel, compile_(for_backend(kernel), kernel.chip)
            except NotCompiled as error:
                tqdm.write(f"kernel {number} ({kernel.family}) is not compiled: {error}")

    for outcome in spread(compare, jobs()):
        bug = llvm_bug_of(kernels[outcome.number], compile_) if outcome.disagrees else None
        yield outcome._replace(llvm_bug=bug)


def undecided_share(outcomes):
    count = sum(each.in_assembly == UNDECIDED for each in outcomes)
    return f"{count:,} of {len(outcomes):,} ({count / max(len(outcomes), 1):.1%})"


def report(outcomes, tried):
    pairs = Counter((each.in_mlir, each.in_assembly) for each in outcomes)
    rows, columns = ([name for name in VERDICTS if any(pair[n] == name for pair in pairs)] for n in (0, 1))
    print(f"compiled: {len(outcomes):,} of {tried:,}")
    print(f"{'MLIR to assembly':16}" + "".join(f"{name:>14}" for name in columns))
    for row in rows:
        print(f"{row:16}" + "".join(f"{pairs[row, name]:14,}" for name in columns))
    print(f"disagreements: {pairs[PROVED, FAULTY]:,}")
    for bug, count in Counter(each.llvm_bug for each in outcomes if each.disagrees).most_common():
        print(f"  by LLVM's bug, {bug}: {count:,}" if bug else f"  not explained: {count:,}")
    mended = sum(each.is_racy and each.in_assembly == PROVED for each in outcomes)
    print(f"racy as written, but proved in assembly: {mended:,}")
    print(f"undecided in assembly: {undecided_share(outcomes)}")
    print(f"  of those decided in MLIR: {undecided_share([e for e in outcomes if e.in_mlir != UNDECIDED])}")
    for family in sorted({each.family for each in outcomes}):
        print(f"  of the {family}: {undecided_share([each for each in outcomes if each.family == family])}")


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.judge.compiled", description=__doc__)
    add = parser.add_argument
    add("--kernels", type=at_least(1), default=1000, metavar="N", help="how many to try (default: 1000)")
    add("--seed", type=int, default=0, metavar="S", help="which series of kernels (default: 0)")
    add("-j", "--jobs", type=at_least(1), default=1, metavar="J", help="worker processes (default: 1)")
    add("--cache", type=Path, metavar="DIR", help="keep the assembly here, for later runs")
    add("--each", action="store_true", help="print the verdicts of every kernel, and not only disagreements")
    add("--only", type=at_least(0), metavar="NUMBER", help="print this kernel's assembly, and judge none")
    return parser.parse_args(arguments)


def main(arguments=None):
    options, outcomes = parse(arguments), []
    with closing(Compiler(options.cache)) as compile_, workers(options.jobs) as spread:
        if options.only is not None:
            kernel = numbered_kernel(options.seed, options.only, MIX)
            print(compile_(for_backend(kernel), kernel.chip))
            return 0
        kernels = {number: numbered_kernel(options.seed, number, MIX) for number in range(options.kernels)}
        gc.freeze()  # the collector need not walk the kernels again and again
        for outcome in tqdm(outcomes_of(kernels, compile_, spread), total=len(kernels), disable=None):
            outcomes.append(outcome)
            if options.each or outcome.disagrees or outcome.fails:
                tqdm.write(str(outcome))
    report(outcomes, options.kernels)
    return 1 if any(each.fails for each in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
