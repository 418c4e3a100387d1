"""Turns a failing kernel into a small MLIR file that says what went wrong."""

from time import monotonic

from . import kernel as k
from .edits import shrink
from .properties import UNSAFE_EDIT, Case
from .simulator import IllegalKernel, simulate


def spellings_behind(remark, spellings):
    return [spelling for spelling in spellings if f"variant '{spelling.__name__}'" in remark.detail]


def races_on_flag(case):
    """Without the barrier after its clearing, a flag means nothing."""
    if not k.every(case.kernel, k.Signal):
        return False
    races = simulate(case.kernel, case.samples[0], all_memory=True).races
    return any(isinstance(race.first, k.Signal) for race in races)


def shrunk(case, remark, spellings, seconds):
    """The smallest legal kernel found in that time which draws the same remark."""
    deadline, spellings = monotonic() + seconds, spellings_behind(remark, spellings)

    def still_fails(kernel):
        if monotonic() > deadline or k.has_transfers(kernel) != k.has_transfers(case.kernel):
            return False
        try:
            smaller = Case(kernel, case.check, fix=case.fix if remark.kind == UNSAFE_EDIT else None)
            ends = all(smaller.run(inputs).finished for inputs in case.samples if case.run(inputs).finished)
            if not ends or races_on_flag(smaller):
                return False
        except KeyError, IllegalKernel:  # a deletion took away a definition or a guard
            return False
        return any(other[:2] == remark[:2] for other in smaller.judge(spellings))

    return shrink(case.kernel, still_fails)


def comment(title, remarks):
    lines = [title, *(line for remark in remarks for line in f"{remark.kind}: {remark.detail}".splitlines())]
    return [f"// {line}\n" for line in lines]


def specimen(title, case, spellings):
    """The MLIR below a comment, whose line numbers allow for the comment itself."""
    height = len(comment(title, case.judge(spellings)))
    placed = Case(case.kernel, case.check, height, case.fix)
    return "".join(comment(title, placed.judge(spellings))) + case.text
