"""How the analysis gives up."""

from asynclint.frontends.mlir.syntax.tree import Operation


class Work:
    """Counts the algebra that is done, since one step may take very much of it. Budgets read the growth."""

    PER_STEP = 10
    done = 0


class GaveUp(Exception):
    """A limit is reached, or something cannot be followed. It is reported as `undecided`."""

    def __init__(self, reason: str, advice: str, op: Operation | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.advice = advice
        self.op = op


def as_gave_up(error: GaveUp | RecursionError) -> GaveUp:
    return error if isinstance(error, GaveUp) else GaveUp("it is nested too deeply", "split it into parts")
