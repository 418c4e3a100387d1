"""Holds asynclint against the simulator on many generated kernels. Exits with 1 if a property fails."""

import argparse
import gc
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic, process_time
from traceback import format_exception_only
from typing import NamedTuple

from tqdm import tqdm

from asynclint.api import check_text

from . import stored, variants
from .generate import FAMILIES, MIX, numbered_kernel
from .printer import print_kernel
from .properties import (
    CRASH,
    DISAGREEMENT,
    FAILURES,
    FRAGILE,
    IMPOSSIBLE,
    MISSED,
    UNCONFIRMED,
    UNDECIDED,
    UNSAFE_EDIT,
    Case,
    Remark,
    checker,
    fix_and_tune,
)
from .specimens import comment, shrunk, specimen, spellings_behind
from .staging import STAGINGS

CHECK_SECONDS = 60
SHRINK_SECONDS = 5
SHRUNK_PER_TOPIC = 3
# The limit is for the families that are built to be decidable. The others seek out what may not be.
MOST_UNDECIDED, DECIDABLE = 0.01, ("pipelines", "scrambles")
ROWS = {
    "kernels": "kernels",
    "racy": "  that race as written",
    UNDECIDED: "  undecided",
    FRAGILE: "  fragile",
    "accesses": "racing accesses",
    "unwritten": "unwritten reads",
    MISSED: "  missed, of both",
    "witnesses": "witnesses",
    IMPOSSIBLE: "  impossible",
    UNCONFIRMED: "  too long to replay",
    "offered": "kernels fixed and tuned",
    "edited": "  edits judged",
    UNSAFE_EDIT: "  unsafe edits",
    "varied": "kernels in variants",
    DISAGREEMENT: "  disagreements",
    CRASH: "crashes",
}


class Outcome(NamedTuple):
    number: int
    family: str
    counts: Counter  # by the keys of ROWS
    remarks: list
    seconds: float  # of CPU


class Interrupted(BaseException):
    """No `Exception`, so that asynclint does not turn it into a finding."""


class CheckFailed(Exception):
    """asynclint raised an exception, or did not return."""


@contextmanager
def time_limit(seconds):
    def interrupt(*_):
        raise Interrupted(f"no answer in {seconds} s")

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)


def guarded(function, text):
    try:
        with time_limit(CHECK_SECONDS):
            return function(text)
    except (Exception, Interrupted) as error:
        raise CheckFailed(format_exception_only(error)[-1].strip()) from error


def spellings_for(options, number):
    every = options.variants_every
    return variants.AVAILABLE if every and number % every == every - 1 else ()


def case_for(options, number):
    """Kernels that are built to tempt the tuner are always edited."""
    kernel, every = numbered_kernel(options.seed, number, options.family or MIX), options.edits_every
    is_edited = every and (number % every == 0 or kernel.family == "ordering")
    fix = partial(fix_and_tune, all_kernels=True) if kernel.family in STAGINGS else fix_and_tune
    return Case(
        kernel,
        partial(guarded, checker(kernel, check_text)),
        fix=partial(guarded, fix) if is_edited else None,
    )


def try_kernel(options, number):
    start = process_time()
    case, spellings = case_for(options, number), spellings_for(options, number)
    counts = Counter(kernels=1, racy=bool(case.races), offered=bool(case.fix), varied=bool(spellings))
    try:
        remarks = case.judge(spellings)
        counts.update(accesses=len(case.racing_accesses), witnesses=len(case.claims), edited=case.is_edited)
        counts.update(unwritten=len(case.unwritten_reads))
    except CheckFailed as error:
        remarks = [Remark(CRASH, "", str(error))]
    counts.update(remark.kind for remark in remarks)
    return Outcome(number, case.kernel.family, counts, remarks, process_time() - start)


def keep_kernel(options, number, remark, seconds):
    case = case_for(options, number)
    spellings = spellings_behind(remark, spellings_for(options, number))
    title = f"kernel {number} of seed {options.seed}"
    try:
        if seconds:
            case = Case(shrunk(case, remark, spellings, seconds), case.check, fix=case.fix)
            title += ", shrunk"
        text = specimen(title, case, spellings)
    except CheckFailed:
        text = "".join(comment(title, [remark])) + case.text
    stem = f"{remark.kind}-{options.seed}-{number}"
    (options.keep / f"{stem}.mlir").write_text(text)
    (options.keep / f"{stem}.kernel").write_text(stored.dump(case.kernel) + "\n")
    for spelling in spellings:
        (options.keep / f"{stem}.{spelling.__name__}.mlir").write_text(spelling(case.text, case.kernel.chip))


def failures_of(outcome):
    """The first of each kind."""
    return {remark.kind: remark for remark in reversed(outcome.remarks) if remark.kind in FAILURES}.values()


def specimens_to_keep(outcomes):
    """Only the first few on each topic are worth shrinking."""
    seen = Counter()
    for outcome in outcomes:
        for remark in failures_of(outcome):
            topic = (outcome.family, remark.kind, remark.topic)
            seen[topic] += 1
            yield outcome.number, remark, SHRINK_SECONDS if seen[topic] <= SHRUNK_PER_TOPIC else 0


def report(outcomes):
    """Prints the figures, and returns whether the properties hold."""
    present = {outcome.family for outcome in outcomes}
    columns = {
        name: Counter() for name in ("all", *(each for each in (*FAMILIES, *STAGINGS) if each in present))
    }
    for outcome in outcomes:
        for name in ("all", outcome.family):
            columns[name].update(outcome.counts, milliseconds=1000 * outcome.seconds)
    print(" " * 24 + "".join(f"{name:>10}" for name in columns))
    for key, label in ROWS.items():
        print(f"{label:24}" + "".join(f"{counts[key]:10,}" for counts in columns.values()))
    costs = (counts["milliseconds"] / max(counts["kernels"], 1) for counts in columns.values())
    print(f"{'CPU ms for a kernel':24}" + "".join(f"{cost:10.0f}" for cost in costs))
    undecided, decidable = (
        sum(columns[name][key] for name in present.intersection(DECIDABLE)) for key in (UNDECIDED, "kernels")
    )
    if too_many := undecided > MOST_UNDECIDED * decidable:
        print(f"more than {MOST_UNDECIDED:.0%} of the {' and '.join(DECIDABLE)} are undecided")
    return not too_many and not any(columns["all"][kind] for kind in FAILURES)


def write_kernels(options, numbers):
    options.write.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        kernel = numbered_kernel(options.seed, number, options.family or MIX)
        (options.write / f"{kernel.family}-{options.seed}-{number}.mlir").write_text(
            print_kernel(kernel).text
        )


def at_least(lowest):
    def integer(text):
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return integer


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.judge", description=__doc__)
    add = parser.add_argument
    add("--kernels", type=at_least(1), default=1000, metavar="N", help="how many to try (default: 1000)")
    add("--seed", type=int, default=0, metavar="S", help="which series of kernels (default: 0)")
    add("--family", action="append", choices=(*FAMILIES, *STAGINGS), help="try only these; may be repeated")
    add("-j", "--jobs", type=at_least(1), default=1, metavar="J", help="worker processes (default: 1)")
    add("--keep", type=Path, metavar="DIR", help="write the failing kernels here")
    add("--write", type=Path, metavar="DIR", help="write all kernels here as MLIR, and judge none")
    add("--only", type=at_least(0), metavar="NUMBER", help="try just this kernel, and print the details")
    add(
        "--variants-every",
        type=at_least(0),
        metavar="K",
        help="try the variants of every Kth kernel, or of none with 0 (default: 50, or 1 with --only)",
    )
    add(
        "--edits-every",
        type=at_least(0),
        metavar="K",
        help="edit every Kth kernel and the ordering family, or none with 0 (default: 25; 1 with --only)",
    )
    options = parser.parse_args(arguments)
    if options.variants_every is None:
        options.variants_every = 50 if options.only is None else 1
    if options.edits_every is None:
        options.edits_every = 25 if options.only is None else 1
    return options


@contextmanager
def workers(jobs):
    """A function like `map`."""
    if jobs == 1:
        yield map
    else:
        with ProcessPoolExecutor(jobs) as pool:
            yield partial(pool.map, chunksize=4)


def main(arguments=None):
    options, start = parse(arguments), monotonic()
    numbers = range(options.kernels) if options.only is None else [options.only]
    if options.write:
        write_kernels(options, numbers)
        return 0
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with workers(options.jobs) as spread:
        results = spread(partial(try_kernel, options), numbers)
        outcomes = []
        for outcome in tqdm(results, total=len(numbers), disable=None, leave=False):
            outcomes.append(outcome)
            for remark in failures_of(outcome):
                what = remark.topic or remark.detail
                tqdm.write(f"{remark.kind}: kernel {outcome.number} ({outcome.family}): {what}")
                sys.stdout.flush()
        holds = report(outcomes)
        print(f"seed {options.seed}, {monotonic() - start:.0f} s", flush=True)
        if options.only is not None:
            for remark in outcomes[0].remarks:
                print(f"{remark.kind}: {remark.detail}")
        if options.keep and (kept := list(specimens_to_keep(outcomes))):
            list(spread(partial(keep_kernel, options), *zip(*kept, strict=True)))
    return 0 if holds else 1


if __name__ == "__main__":
    gc.freeze()  # the collector need not walk the imported modules again and again
    sys.exit(main())
