"""What a file declares about its chip and kernels, in directives and in YAML metadata."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .expressions import Symbols
from .lines import Line, Statement
from .program import Argument, Kernel

_CHIP = re.compile(r"\bgfx[0-9]+(?:-[0-9]+)?(?:-generic|[0-9a-f]*)\b")
_MAX_YAML_DEPTH = 100


def chip_in(target: str) -> str | None:
    """The chip that a target such as `amdgcn-amd-amdhsa--gfx90a:xnack-` names."""
    match = _CHIP.search(target)
    return match[0] if match else None


@dataclass(slots=True)
class Declarations:
    """Gathers the chip and the kernels, by the name of each kernel's label."""

    symbols: Symbols
    chip: str | None = None
    kernels: dict[str, Kernel] = field(default_factory=dict)
    _open: tuple[Statement, Kernel] | None = None
    _fields: list[tuple[Kernel, Statement, int]] = field(default_factory=list)

    def kernel(self, name: str) -> Kernel:
        return self.kernels.setdefault(name.strip('"'), Kernel())

    def add_descriptor_directive(self, statement: Statement) -> None:
        """Takes `.amdhsa_kernel`, one of its fields, or its end."""
        if statement.word == ".amdhsa_kernel":
            self._require_closed()
            self._open = statement, self.kernel(statement.operands)
            self._open[1].descriptor = {}
        elif self._open is None:
            raise statement.error(f"`{statement.word}` is outside any `.amdhsa_kernel`")
        elif statement.word == ".end_amdhsa_kernel":
            self._open = None
        else:
            self._fields.append((self._open[1], statement, self.symbols.time))

    def add_metadata(self, lines: list[Line]) -> None:
        """Takes the lines of a YAML document."""
        lines = [line for line in lines if line.text.strip() not in ("---", "...")]
        if not lines:
            return
        document = _load_yaml(lines)
        try:
            self.chip = self.chip or chip_in(_text(document, "amdhsa.target") or "")
            for entry in _list(document, "amdhsa.kernels"):
                name = (_text(entry, ".symbol") or "").removesuffix(".kd") or _text(entry, ".name")
                if not name:
                    raise ValueError("a kernel has no `.symbol`")
                _describe(self.kernel(name), entry)
        except ValueError as error:
            raise lines[0].error(f"the metadata is not valid: {error}", 0) from None

    def finish(self) -> None:
        """Evaluates the descriptors, whose fields may use symbols that are assigned after them."""
        self._require_closed()
        for kernel, statement, time in self._fields:
            value = self.symbols.expression(statement.line, statement.operands_start, statement.end, time)
            name = statement.word.removeprefix(".amdhsa_")
            assert kernel.descriptor is not None
            kernel.descriptor[name] = value if isinstance(value, int) else None
            # Where the metadata differs, the descriptor is what the hardware reads.
            if isinstance(value, int) and name == "wavefront_size32":
                kernel.wave_size = 32 if value else 64

    def _require_closed(self) -> None:
        if self._open is not None:
            raise self._open[0].error("this `.amdhsa_kernel` has no `.end_amdhsa_kernel`")


def _load_yaml(lines: list[Line]) -> Any:
    """The document with every scalar as a string, so that an argument named `n` is no boolean."""
    import yaml

    text = "\n".join(line.text.expandtabs() for line in lines)
    try:
        # The C loader recurses without a limit, so depth is checked on the events first.
        depth = 0
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                raise lines[0].error(f"the metadata nests more than {_MAX_YAML_DEPTH} deep", 0)
        return yaml.load(text, Loader=yaml.CBaseLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = lines[min(mark.line, len(lines) - 1) if mark else 0]
        problem = getattr(error, "problem", None) or "it has a character that YAML does not allow"
        column = min(mark.column, len(line.text)) if mark else 0
        raise line.error(f"the metadata is not valid YAML: {problem}", column) from None


def _describe(kernel: Kernel, entry: Any) -> None:
    kernel.arguments = tuple(_arguments(entry))
    kernel.max_workgroup_size = _optional_number(entry, ".max_flat_workgroup_size")
    kernel.wave_size = _optional_number(entry, ".wavefront_size")
    sizes = [_number(size, ".reqd_workgroup_size") for size in _list(entry, ".reqd_workgroup_size")]
    if sizes and len(sizes) != 3:
        raise ValueError("`.reqd_workgroup_size` needs three numbers")
    if sizes and all(sizes):
        kernel.workgroup_size = sizes[0], sizes[1], sizes[2]


def _arguments(entry: Any) -> Iterator[Argument]:
    for argument in _list(entry, ".args"):
        yield Argument(
            _text(argument, ".name"),
            _number(_text(argument, ".offset"), ".offset"),
            _number(_text(argument, ".size"), ".size"),
            _text(argument, ".value_kind") or "",
            _text(argument, ".address_space"),
        )


def _get(mapping: Any, key: str) -> Any:
    if not isinstance(mapping, dict):
        raise ValueError(f"expected a mapping that could hold `{key}`")
    return mapping.get(key)


def _text(mapping: Any, key: str) -> str | None:
    value = _get(mapping, key)
    if value is None or isinstance(value, str):
        return value
    raise ValueError(f"`{key}` must be a single value")


def _list(mapping: Any, key: str) -> list[Any]:
    value = _get(mapping, key) or []
    if isinstance(value, list):
        return value
    raise ValueError(f"`{key}` must be a list")


def _optional_number(mapping: Any, key: str) -> int | None:
    text = _text(mapping, key)
    return None if text is None else _number(text, key)


def _number(text: Any, key: str) -> int:
    if not isinstance(text, str) or not re.fullmatch(r"0x[0-9a-fA-F]{1,16}|0[0-7]*|[1-9][0-9]{0,19}", text):
        raise ValueError(f"`{key}` must be a number")
    return int(text, 8 if text[0] == "0" and text.isdigit() else 0)
