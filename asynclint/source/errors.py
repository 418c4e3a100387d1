"""Why a part of the input is not checked: it is malformed, or the analysis gives up on it."""

from asynclint.source.operations import Operation


class InputError(Exception):
    """Text that is not valid in its language, at an offset into its chunk. It is a `syntax-error`."""

    def __init__(self, message: str, offset: int = -1) -> None:
        super().__init__(message)
        self.offset = offset


class GaveUp(Exception):
    """A limit is reached, or something cannot be followed. It is reported as `undecided`."""

    def __init__(self, reason: str, advice: str, op: Operation | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.advice = advice
        self.op = op


def as_gave_up(error: GaveUp | RecursionError) -> GaveUp:
    return error if isinstance(error, GaveUp) else GaveUp("it is nested too deeply", "split it into parts")
