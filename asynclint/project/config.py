"""Reads and validates one `asynclint.toml`, or the `[tool.asynclint]` table of a `pyproject.toml`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from asynclint.checks.finding import Level
from asynclint.checks.rules.inputs import INTERNAL_ERROR
from asynclint.project.assumptions import parse_assumptions, require_consistent
from asynclint.project.errors import UsageError, unknown_name
from asynclint.project.patterns import Patterns
from asynclint.project.reading import read_text
from asynclint.project.settings import (
    Layer,
    parse_chipsets,
    parse_rule,
    parse_rules,
    parse_workgroup_size,
    string_list,
)
from asynclint.target.assumptions import Assumption

_PYPROJECT = "pyproject.toml"
FILE_NAMES = (".asynclint.toml", "asynclint.toml", _PYPROJECT)

_Parsers = Mapping[str, Callable[[Any], Any]]


class Config(NamedTuple):
    layer: Layer = Layer()
    overrides: tuple[tuple[Patterns, Layer], ...] = ()
    exclude: Patterns | None = None
    respect_gitignore: bool = True

    def layers(self, path: str) -> list[Layer]:
        """What holds for the file at an absolute path, weakest first."""
        return [self.layer, *(layer for paths, layer in self.overrides if paths.match(path))]


def config_in(folder: str) -> Config | None:
    """The configuration that lies in `folder` itself."""
    paths = (os.path.join(folder, name) for name in FILE_NAMES)
    found = (_read(path) for path in paths if os.path.isfile(path))
    return next((config for config in found if config is not None), None)


def load_config(path: str) -> Config:
    config = _read(path)
    if config is None:
        raise UsageError(f"{path} has no [tool.asynclint] table")
    return config


def _read(path: str) -> Config | None:
    text = read_text(path, any_language=True)
    is_pyproject = os.path.basename(path) == _PYPROJECT
    if is_pyproject and "asynclint" not in text:
        return None
    import tomllib

    try:
        document = tomllib.loads(text)
        table = _table(document.get("tool", {})).get("asynclint") if is_pyproject else document
        return None if table is None else _config(table, os.path.dirname(os.path.abspath(path)))
    except (ValueError, RecursionError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None


def _config(table: object, folder: str) -> Config:
    def patterns(value: object) -> Patterns:
        return Patterns(folder, string_list(value))

    def overrides(value: object) -> tuple[tuple[Patterns, Layer], ...]:
        if not isinstance(value, list):
            raise UsageError("expected a list of tables; write each as [[overrides]]")
        entries = [_fields(entry, {**_LAYER_KEYS, "paths": patterns}) for entry in value]
        if not all("paths" in entry for entry in entries):
            raise UsageError("each override needs `paths`")
        return tuple((entry.pop("paths"), Layer(**entry)) for entry in entries)

    own: _Parsers = {"exclude": patterns, "overrides": overrides, "respect-gitignore": _boolean}
    fields = _fields(table, {**_LAYER_KEYS, **own})
    layer = Layer(**{name: fields.pop(name) for name in Layer._fields if name in fields})
    return Config(layer, **fields)


def _fields(table: object, parsers: _Parsers) -> dict[str, Any]:
    """The table's parsed values, by field name."""
    fields = {}
    for key, value in _table(table).items():
        if key not in parsers:
            raise UsageError(unknown_name("key", key, parsers))
        try:
            fields[key.replace("-", "_")] = parsers[key](value)
        except UsageError as error:
            raise UsageError(f"in `{key}`: {error}") from None
    return fields


def _table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"expected a table, not `{value}`")
    return value


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false, not `{value}`")
    return value


def _llvm_version(value: object) -> int:
    if type(value) is not int or value < 1:
        raise UsageError(f"expected a major version such as 21, without quotes, not `{value}`")
    return value


def _levels(value: object) -> tuple[tuple[str, Level], ...]:
    levels = _table(value)
    for rule, level in levels.items():
        if parse_rule(rule) == INTERNAL_ERROR.id:
            raise UsageError(f"`{INTERNAL_ERROR.id}` is always an error")
        if level not in get_args(Level):
            raise UsageError(unknown_name("level", str(level), get_args(Level)))
    return tuple(levels.items())


def _assumptions(value: object) -> tuple[Assumption, ...]:
    if not isinstance(value, dict):
        raise UsageError(f'expected a table such as {{ "gemm_*" = ["K >= 64"] }}, not `{value}`')
    found = tuple(
        each for kernels, texts in value.items() for each in parse_assumptions(string_list(texts), kernels)
    )
    require_consistent(found)
    return found


_LAYER_KEYS: _Parsers = {
    "chipsets": parse_chipsets,
    "workgroup-size": parse_workgroup_size,
    "llvm-version": _llvm_version,
    "assume": _assumptions,
    "all-kernels": _boolean,
    "select": parse_rules,
    "extend-select": parse_rules,
    "ignore": parse_rules,
    "levels": _levels,
}
