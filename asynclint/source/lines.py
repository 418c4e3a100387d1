"""Where whole statements go into a chunk's text, and come out of it."""

from collections.abc import Sequence

from asynclint.source.operations import Operation
from asynclint.source.patches import Patch


class Lines:
    """Keeps each statement on a line of its own where the text does, and each comment with its op."""

    def __init__(self, text: str, code: str, separator: str) -> None:
        """`code` has spaces for the comments. `separator` parts statements within a line that has others."""
        self.text, self.code, self.separator = text, code, separator

    def _start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _end(self, offset: int) -> int:
        end = self.text.find("\n", offset)
        return len(self.text) if end < 0 else end

    def _indent(self, op: Operation) -> str | None:
        candidate = self.text[self._start(op.start) : op.start]
        return None if candidate.strip() else candidate

    def _is_alone(self, op: Operation) -> bool:
        return self._indent(op) is not None and not self.code[op.end : self._end(op.end)].strip()

    def comment(self, op: Operation) -> str:
        """What follows an op that has its line to itself."""
        return self.text[op.end : self._end(op.end)].rstrip() if self._is_alone(op) else ""

    def before(self, op: Operation, statements: Sequence[str], comment: str = "") -> Patch:
        indent = self._indent(op)
        if indent is None:
            end = f"{comment}\n" if comment else self.separator
            return Patch(op.start, op.start, self.separator.join(statements) + end)
        # Above the op's comments, which may be suppressions.
        at = line = self._start(op.start)
        while line and not self.code[(above := self._start(line - 1)) : line].strip():
            at, line = above if self.text[above:line].strip() else at, above
        return Patch(at, at, "\n".join(indent + each for each in statements) + f"{comment}\n")

    def after(self, op: Operation, statements: Sequence[str]) -> Patch:
        """Inserts statements behind an op that has no regions."""
        if not self._is_alone(op):
            return Patch(op.end, op.end, "".join(self.separator + each for each in statements))
        at = self._end(op.end) + 1
        if at > len(self.text):  # the last line has no end
            return Patch(at - 1, at - 1, "".join(f"\n{self._indent(op)}{each}" for each in statements))
        return Patch(at, at, "".join(f"{self._indent(op)}{each}\n" for each in statements))

    def removal(self, op: Operation, *, with_comment: bool = False) -> Patch:
        if self._is_alone(op) and (with_comment or not self.comment(op)):
            return Patch(self._start(op.start), self._end(op.end) + 1, "")
        rest = self.text[op.end : self._end(op.end)]
        return Patch(op.start, op.end + len(rest) - len(rest.lstrip()), "")
