"""The parameters and arguments of `.macro` and `.irp`, split as LLVM's assembler splits them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .lines import Line, Statement

_NAME = r"[A-Za-z_.$][\w.$]*"
_MACRO_NAME = re.compile(rf"({_NAME})\s*,?\s*")
_PARAMETER = re.compile(rf"({_NAME})(?:\s*:\s*(req|vararg)\b)?\s*(=)?\s*")
_KEYWORD = re.compile(rf"({_NAME})\s*=(?!=)\s*")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\s+|[^\s"(),]+|.')
_SPACED_OPERATOR = re.compile(r"\s+(==|!=|<=|>=|<>|<<|>>|&&|\|\||[-+~/*=|^&!<>])\s*")
_SEPARATOR = re.compile(r"\s*,?\s*")
_REFERENCE = re.compile(r"\\(\(\)|[@+]|[\w.$]+)")


class Parameter(NamedTuple):
    name: str
    default: str
    qualifier: str | None


@dataclass(slots=True)
class Macro:
    name: str
    parameters: list[Parameter]
    body: list[Line]
    use_count: int = 0


def define(statement: Statement, body: list[Line]) -> Macro:
    """The macro that a `.macro` statement begins."""
    text = statement.operands
    name = _MACRO_NAME.match(text)
    if name is None:
        raise statement.error("expected the name of the macro")
    parameters = []
    position = name.end()
    while position < len(text):
        match = _PARAMETER.match(text, position)
        if match is None:
            raise statement.line.error("expected a parameter", statement.operands_start + position)
        if match[3]:
            default, position = _argument(text, match.end())
        else:
            default, position = "", _after_separator(text, match.end())
        parameters.append(Parameter(match[1], default, match[2]))
    return Macro(name[1], parameters, body)


def bind(macro: Macro, use: Statement) -> dict[str, str]:
    """The text that each parameter stands for in one use of a macro."""
    text = use.operands
    by_name = {parameter.name: parameter for parameter in macro.parameters}
    in_order = iter(macro.parameters)
    given = {}
    position = 0
    while position < len(text):
        if keyword := _KEYWORD.match(text, position):
            parameter, position = by_name.get(keyword[1]), keyword.end()
            if parameter is None:
                raise use.error(f"the macro `{macro.name}` has no parameter `{keyword[1]}`")
        elif (parameter := next(in_order, None)) is None:
            raise use.error(f"too many arguments for the macro `{macro.name}`")
        if parameter.qualifier == "vararg":
            given[parameter.name] = text[position:]
            break
        given[parameter.name], position = _argument(text, position)
    for parameter in macro.parameters:
        if parameter.qualifier == "req" and not given.get(parameter.name):
            raise use.error(f"the macro `{macro.name}` needs a value for `{parameter.name}`")
    return {parameter.name: given.get(parameter.name) or parameter.default for parameter in macro.parameters}


def split_arguments(text: str) -> Iterator[str]:
    position = 0
    while position < len(text):
        argument, position = _argument(text, position)
        yield argument


def substitute(line: Line, arguments: Mapping[str, str]) -> Line:
    """Puts in the argument for each `\\name`, and takes out the separator `\\()`."""
    if "\\" not in line.text:
        return line
    return line.substitute(_REFERENCE, lambda match: "" if match[1] == "()" else arguments.get(match[1]))


def _argument(text: str, position: int) -> tuple[str, int]:
    """One argument, and where the next starts. A space ends it too, unless an operator comes next."""
    parts = []
    depth = 0
    while token := _TOKEN.match(text, position):
        found = token[0]
        if depth == 0 and (operator := _SPACED_OPERATOR.match(text, position)):
            parts.append(operator[1])
            position = operator.end()
            continue
        if depth == 0 and (found == "," or found.isspace()):
            break
        if found == "(":
            depth += 1
        elif found == ")":
            depth = max(depth - 1, 0)
        parts.append(found[1:-1] if found[0] == '"' and len(found) > 1 else found)
        position = token.end()
    return "".join(parts), _after_separator(text, position)


def _after_separator(text: str, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    assert separator is not None
    return separator.end()
