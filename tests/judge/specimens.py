"""Turns a failing kernel into a small MLIR file that says what went wrong."""

from time import monotonic

from . import kernel as k
from .edits import shrink
from .generate import SAMPLES
from .properties import Case, describe_inputs
from .simulator import IllegalKernel


def spellings_behind(remark, spellings):
    return [spelling for spelling in spellings if f"variant '{spelling.__name__}'" in remark.detail]


def shrunk(case, remark, spellings, seconds):
    """The smallest legal kernel found in that time which draws the same remark."""
    deadline, spellings = monotonic() + seconds, spellings_behind(remark, spellings)

    def still_fails(kernel):
        if monotonic() > deadline or not k.has_transfers(kernel):
            return False
        try:
            smaller = Case(kernel, case.check)
            if not all(smaller.run(inputs).finished for inputs in SAMPLES if case.run(inputs).finished):
                return False
        except (KeyError, IllegalKernel):  # a deletion took away a definition or a guard
            return False
        return any(other[:2] == remark[:2] for other in smaller.judge(spellings))

    return shrink(case.kernel, still_fails)


def comment(title, case, remarks):
    inputs, races = case.evidence
    lines = [title, *(line for remark in remarks for line in f"{remark.kind}: {remark.detail}".splitlines())]
    if races:
        lines += [f"simulated with {describe_inputs(inputs)}:", *case.describe_races(races)[:10]]
    else:
        lines.append("the simulator shows no race on its sample inputs")
    return [f"// {line}\n" for line in lines]


def specimen(title, case, spellings):
    """The MLIR below a comment, whose line numbers allow for the comment itself."""
    height = len(comment(title, case, case.judge(spellings)))
    placed = Case(case.kernel, case.check, height)
    return "".join(comment(title, placed, placed.judge(spellings))) + case.text
