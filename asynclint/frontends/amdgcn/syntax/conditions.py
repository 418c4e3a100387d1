"""`.if` and its kin: which lines are assembled."""

import operator
from dataclasses import dataclass

from .expressions import Symbols
from .lines import Statement

_AGAINST_ZERO = {
    ".if": operator.ne,
    ".elseif": operator.ne,
    ".ifne": operator.ne,
    ".ifeq": operator.eq,
    ".ifge": operator.ge,
    ".ifgt": operator.gt,
    ".ifle": operator.le,
    ".iflt": operator.lt,
}
_ON_TEXT = (".ifdef", ".ifndef", ".ifnotdef", ".ifb", ".ifnb", ".ifc", ".ifnc", ".ifeqs", ".ifnes")
DIRECTIVES = frozenset({*_AGAINST_ZERO, *_ON_TEXT, ".else", ".endif"})


@dataclass(slots=True)
class Conditional:
    """An open `.if`. It is `settled` once no later branch of it can be taken."""

    statement: Statement
    active: bool
    settled: bool
    has_else: bool = False


def step(stack: list[Conditional], directive: str, statement: Statement, symbols: Symbols) -> None:
    """Updates the stack of open conditionals for one of the `DIRECTIVES`."""
    if directive.startswith(".if"):
        skipped = bool(stack) and not stack[-1].active
        active = not skipped and _holds(directive, statement, symbols)
        stack.append(Conditional(statement, active, settled=skipped or active))
    elif not stack or (stack[-1].has_else and directive != ".endif"):
        raise statement.error(f"`{directive}` has no `.if`")
    elif directive == ".endif":
        stack.pop()
    else:
        top = stack[-1]
        top.has_else = directive == ".else"
        top.active = not top.settled and (top.has_else or _holds(directive, statement, symbols))
        top.settled |= top.active


def _holds(directive: str, statement: Statement, symbols: Symbols) -> bool:
    if directive in _AGAINST_ZERO:
        value = symbols.integer(statement.line, statement.operands_start, statement.end)
        return bool(_AGAINST_ZERO[directive](value, 0))
    text = statement.operands
    if directive.endswith("def"):
        holds = symbols.is_defined(text.strip('"'))
    elif directive.endswith("b"):
        holds = not text
    else:
        left, comma, right = text.partition('",' if directive.endswith("s") else ",")
        if not comma:
            raise statement.error(f"`{directive}` needs two strings with a comma between them")
        holds = (left + comma[:-1]).strip() == right.strip()
    return holds != directive.startswith(".ifn")
