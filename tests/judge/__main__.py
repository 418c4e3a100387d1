"""Holds asynclint against the simulator on many generated kernels. Exits with 1 if a property fails."""

import argparse
import signal
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from traceback import format_exception_only
from typing import NamedTuple

from tqdm import tqdm

from asynclint.api import check_text

from . import variants
from .generate import numbered_kernel
from .properties import (
    CRASH,
    DISAGREEMENT,
    FAILURES,
    FALSE_ALARM,
    MISSED,
    UNCONFIRMED,
    UNDECIDED,
    Case,
    Remark,
)
from .specimens import comment, shrunk, specimen, spellings_behind

CHECK_SECONDS = 60
SHRINK_SECONDS = 5
SHRUNK_PER_TOPIC = 3
LISTED_NUMBERS = 30
MOST_UNDECIDED = 0.01
LABELS = {
    MISSED: "races missed",
    FALSE_ALARM: "false alarms",
    UNDECIDED: "undecided",
    UNCONFIRMED: "replays cut short",
    CRASH: "crashes",
    DISAGREEMENT: "variant disagreements",
}


class Outcome(NamedTuple):
    number: int
    racy: bool
    remarks: list


class Interrupted(BaseException):
    """No `Exception`, so that asynclint does not turn it into a finding."""


class CheckFailed(Exception):
    """`check_text` raised an exception, or did not return."""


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


def guarded_check(text):
    try:
        with time_limit(CHECK_SECONDS):
            return check_text(text)
    except (Exception, Interrupted) as error:
        raise CheckFailed(format_exception_only(error)[-1].strip()) from error


def spellings_for(options, number):
    return variants.AVAILABLE if options.variants_every and number % options.variants_every == 0 else ()


def try_kernel(options, number):
    case = Case(numbered_kernel(options.seed, number), guarded_check)
    try:
        remarks = case.judge(spellings_for(options, number))
    except CheckFailed as error:
        remarks = [Remark(CRASH, "", str(error))]
    return Outcome(number, bool(case.races), remarks)


def keep_kernel(options, number, remark, seconds):
    case = Case(numbered_kernel(options.seed, number), guarded_check)
    spellings = spellings_behind(remark, spellings_for(options, number))
    title = f"kernel {number} of seed {options.seed}"
    try:
        if seconds:
            case, title = Case(shrunk(case, remark, spellings, seconds), guarded_check), f"{title}, shrunk"
        text = specimen(title, case, spellings)
    except CheckFailed:
        height = len(comment(title, case, [remark]))
        text = "".join(comment(title, Case(case.kernel, margin=height), [remark])) + case.text
    stem = f"{remark.kind}-{options.seed}-{number}"
    (options.keep / f"{stem}.mlir").write_text(text)
    for spelling in spellings:
        (options.keep / f"{stem}.{spelling.__name__}.mlir").write_text(spelling(case.text, case.kernel.chip))


def specimens_to_keep(outcomes):
    """One for each kernel and kind of remark. Only the first few on each topic are worth shrinking."""
    seen = Counter()
    for outcome in outcomes:
        for remark in {remark.kind: remark for remark in reversed(outcome.remarks)}.values():
            seen[remark.kind, remark.topic] += 1
            cheap = remark.kind != UNCONFIRMED and seen[remark.kind, remark.topic] <= SHRUNK_PER_TOPIC
            yield outcome.number, remark, SHRINK_SECONDS if cheap else 0


def report(options, outcomes):
    """Prints the figures, and returns whether the properties hold."""
    numbers, tried = defaultdict(list), len(outcomes)
    for outcome in outcomes:
        for kind in {remark.kind for remark in outcome.remarks}:
            numbers[kind].append(outcome.number)

    def row(label, count, rest=""):
        print(f"{label:22}{count:7}{count / tried:9.2%}  {rest}".rstrip())

    row("kernels tried", tried, f"seed {options.seed}")
    row("racy", sum(outcome.racy for outcome in outcomes))
    varied = sum(bool(spellings_for(options, outcome.number)) for outcome in outcomes)
    row("tried in variants", varied, " ".join(spelling.__name__ for spelling in variants.AVAILABLE))
    for kind, label in LABELS.items():
        listed = " ".join(map(str, numbers[kind][:LISTED_NUMBERS]))
        row(label, len(numbers[kind]), listed + " ..." * (len(numbers[kind]) > LISTED_NUMBERS))
    return not any(numbers[kind] for kind in FAILURES) and len(numbers[UNDECIDED]) < MOST_UNDECIDED * tried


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
    add("-j", "--jobs", type=at_least(1), default=1, metavar="J", help="worker processes (default: 1)")
    add("--keep", type=Path, metavar="DIR", help="write failing and undecided kernels here")
    add("--only", type=at_least(0), metavar="NUMBER", help="try just this kernel, and print the details")
    add(
        "--variants-every",
        type=at_least(0),
        metavar="K",
        help="try the variants of every Kth kernel, or of none with 0 (default: 20, or 1 with --only)",
    )
    options = parser.parse_args(arguments)
    if options.variants_every is None:
        options.variants_every = 20 if options.only is None else 1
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
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with workers(options.jobs) as spread:
        results = spread(partial(try_kernel, options), numbers)
        outcomes = list(tqdm(results, total=len(numbers), disable=None, leave=False))
        holds = report(options, outcomes)
        print(f"{'seconds':22}{monotonic() - start:7.0f}", flush=True)
        if options.only is not None:
            for remark in outcomes[0].remarks:
                print(f"{remark.kind}: {remark.detail}")
        if options.keep and (kept := list(specimens_to_keep(outcomes))):
            list(spread(partial(keep_kernel, options), *zip(*kept, strict=True)))
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
