"""Kernels as files, which stay the same when the generator changes. The text is the calls that build one."""

import ast
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path

from . import kernel as k

REGRESSIONS = Path(__file__).with_name("regressions")
BLOCKS = ("body", "otherwise", "functions")


def dump(node, indent=""):
    """One statement on each line."""
    if isinstance(node, tuple):
        return f"({', '.join(dump(item, indent) for item in node)}{',' * (len(node) == 1)})"
    if not is_dataclass(node):
        return repr(node)
    arguments = []
    for field in fields(node):
        value = getattr(node, field.name)
        if value == field.default:
            continue
        if field.name in BLOCKS and isinstance(value, tuple):
            lines = "".join(f"{indent}  {dump(item, indent + '  ')},\n" for item in value)
            arguments.append(f"{field.name}=(\n{lines}{indent})")
        else:
            named = any("=" in each.partition("(")[0] for each in arguments) or field.default is not MISSING
            arguments.append(f"{field.name}=" * named + dump(value, indent))
    return f"{type(node).__name__}({', '.join(arguments)})"


def build(tree):
    match tree:
        case ast.Call(ast.Name(name), arguments, keywords):
            return getattr(k, name)(
                *map(build, arguments), **{each.arg: build(each.value) for each in keywords}
            )
        case ast.Tuple(items):
            return tuple(map(build, items))
    return ast.literal_eval(tree)


def load(path):
    return build(ast.parse(path.read_text(), mode="eval").body)
