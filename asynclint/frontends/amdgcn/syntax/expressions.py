"""Evaluates expressions, with the values that symbols had where the expression stands."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import reduce

from .arithmetic import BINARY, FUNCTIONS, UNARY, wrap
from .grammar import Node, TextError, parse
from .lines import Line
from .values import Call, Operation, Placeholder, Register, SpecialRegister, Symbol, Value

_BANK_SIZES = {"v": 1024, "a": 256, "s": 106, "ttmp": 16}
_REGISTER = re.compile(r"([a-z]+)([0-9]+)(?:\.([lh]))?")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
# The assembler updates these at every instruction, so an assignment does not tell their value.
_REGISTER_COUNTERS = (".amdgcn.next_free_vgpr", ".amdgcn.next_free_sgpr")


@dataclass(slots=True)
class _History:
    """The times at which a symbol was assigned, and each value or the expression that is still to give it."""

    times: list[int] = field(default_factory=list)
    values: list[int | Node] = field(default_factory=list)


class Symbols:
    """Every value that each symbol has had, so that operands can be evaluated long after they were read.

    `time` counts the assignments and numeric labels so far. After `.set n, 1` and `.set n, n+1`, `n` is 1 at
    time 1 and 2 at time 2. A use that comes before the assignment has a value if there is only one.
    """

    def __init__(self) -> None:
        self.time = 0
        self.labels: set[str] = set()
        self._histories: dict[str, _History] = {}
        self._numeric_labels: dict[int, list[int]] = {}
        # The values of deferred expressions by their time; None while one is being evaluated.
        self._deferred: dict[int, Value | None] = {}

    def is_defined(self, name: str) -> bool:
        return name in self._histories or name in self.labels

    def define(self, name: str, value: int | Node) -> None:
        if name in _REGISTER_COUNTERS:
            return
        history = self._histories.setdefault(name, _History())
        history.times.append(self.time)
        history.values.append(value)
        self.time += 1
        self._deferred.clear()

    def assign(self, name: str, line: Line, start: int, end: int) -> None:
        """Gives a symbol the value of the expression in these columns."""
        value = self.expression(line, start, end)
        self.define(name, value if isinstance(value, int) else parse(line.text[start:end], "expression")[0])

    def define_numeric_label(self, number: int) -> str:
        """Gives one more definition of a numeric label its own name: the second `1:` is `1#2`."""
        times = self._numeric_labels.setdefault(number, [])
        times.append(self.time)
        self.time += 1
        return f"{number}#{len(times)}"

    def expression(self, line: Line, start: int, end: int, time: int | None = None) -> Value:
        """The value of the one expression in these columns, now or at an earlier time."""
        try:
            (node,) = parse(line.text[start:end], "expression")
            return self.evaluate(node, self.time if time is None else time)
        except TextError as error:
            raise line.error(error.message, start + error.column) from None

    def integer(self, line: Line, start: int, end: int) -> int:
        value = self.expression(line, start, end)
        if not isinstance(value, int):
            raise line.error(_not_an_integer(value), start)
        return value

    def evaluate(self, node: Node, time: int) -> Value:
        try:
            return self._evaluate(node, time)
        except RecursionError:
            raise TextError("the expression is nested too deeply", node.start) from None

    def _evaluate(self, node: Node, time: int) -> Value:
        values = tuple([self._evaluate(child, time) for child in node.children])
        token = node.tokens[0] if node.tokens else ""
        match node.rule:
            case "register":
                name = _REGISTER.fullmatch(token)
                assert name is not None
                return _register(node, name[1], (int(name[2]),), name[3])
            case "range":
                return _register(node, token[:-1].rstrip(), values, node.tokens[1][2:] or None)
            case "special":
                return SpecialRegister(token.removeprefix("src_"))
            case "integer":
                return _integer(node)
            case "float":
                return float.fromhex(token) if "x" in token.lower() else float(token)
            case "negated" if isinstance(values[0], float):
                return -values[0]
            case "character":
                return ord(_ESCAPES.get(token[2], token[2]) if len(token) == 4 else token[1])
            case "name" if len(node.tokens) == 2:
                return Symbol(token.strip('"'), node.tokens[1][1:])
            case "name":
                return self._lookup(token.strip('"'), time, node.start)
            case "numeric_label":
                number = int(token[:-1])
                earlier = bisect_left(self._numeric_labels.get(number, []), time)
                return Symbol(f"{number}#{earlier + 1 if token[-1] == 'f' else earlier}")
            case "placeholder":
                index, _, modifier = token.strip("${}").partition(":")
                return Placeholder(int(index), modifier or None)
            case "group":
                return values[0]
            case "list":
                return _join_registers(values)
            case "call" if token not in FUNCTIONS or not values:
                return Call(token, values)
            case "call" | "unary" | "binary":
                return _apply(node, values)
        raise TextError("a source modifier cannot stand here", node.start)

    def _lookup(self, name: str, time: int, column: int) -> Value:
        history = self._histories.get(name)
        if history is None:
            return Symbol(name)
        earlier = bisect_left(history.times, time)
        if earlier == 0 and len(history.times) > 1:
            return Symbol(name)
        index = max(earlier - 1, 0)
        value, assigned = history.values[index], history.times[index]
        if isinstance(value, int):
            return value
        if assigned not in self._deferred:
            self._deferred[assigned] = None
            try:
                self._deferred[assigned] = self._evaluate(value, assigned)
            except TextError as error:
                raise TextError(error.message, column) from None
            finally:
                if self._deferred[assigned] is None:
                    del self._deferred[assigned]
        result = self._deferred[assigned]
        if result is None:
            raise TextError(f"`{name}` is defined in terms of itself", column)
        return result


def _integer(node: Node) -> int:
    digits = node.tokens[0].lower().rstrip("ul")
    try:
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    except ValueError:
        raise TextError("this is not a valid number", node.start) from None
    if value >> 64:
        raise TextError("the number does not fit in 64 bits", node.start)
    return wrap(value)


def _apply(node: Node, values: tuple[Value, ...]) -> Value:
    operator = node.tokens[0]
    integers = [value for value in values if isinstance(value, int)]
    if len(integers) < len(values):
        return Operation(operator, values)
    if node.rule == "call":
        return reduce(FUNCTIONS[operator], integers)
    if node.rule == "unary":
        return wrap(UNARY[operator](*integers))
    if operator in ("/", "%") and integers[1] == 0:
        raise TextError("division by zero", node.start)
    return wrap(BINARY[operator](*integers))


def _register(node: Node, bank: str, bounds: tuple[Value, ...], half: str | None) -> Register:
    bank = "a" if bank == "acc" else bank
    first, last = bounds[0], bounds[-1]
    if not isinstance(first, int) or not isinstance(last, int):
        raise TextError(_not_an_integer(last if isinstance(first, int) else first), node.start)
    if not 0 <= first <= last < _BANK_SIZES[bank]:
        raise TextError(f"there are no registers {bank}[{first}:{last}]", node.start)
    return Register(bank, first, last - first + 1, half)


def _join_registers(values: tuple[Value, ...]) -> Value:
    """Turns `[s0, s1]` into `s[0:1]` and `[vcc_lo, vcc_hi]` into `vcc`. Other lists stay as they are."""
    first = values[0]
    if isinstance(first, Register):
        if values == tuple(Register(first.bank, first.first + index) for index in range(len(values))):
            return Register(first.bank, first.first, len(values))
    elif isinstance(first, SpecialRegister):
        name = first.name.removesuffix("_lo")
        if values == (SpecialRegister(f"{name}_lo"), SpecialRegister(f"{name}_hi")):
            return SpecialRegister(name)
        if len(values) == 1:
            return first
    return values


def _not_an_integer(value: Value) -> str:
    while isinstance(value, Operation):
        value = next(operand for operand in value.operands if not isinstance(operand, int))
    if isinstance(value, Symbol):
        return f"expected an integer, but the value of `{value.name}` is not known here"
    return "expected an integer"
