"""Cuts the code of a section into functions."""

from collections.abc import Container, Iterable, Iterator, Mapping

from .lines import Span
from .program import Function, Instruction, Item, Kernel, Label

_NO_FALL_THROUGH = ("s_endpgm", "s_branch", "s_setpc_b64", "s_set_pc_i64")
_PADDING = ("s_nop", "s_code_end")


def branch_targets(items: Iterable[Item]) -> set[Label]:
    return {item.target for item in items if isinstance(item, Instruction) and item.target is not None}


def may_precede_function(item: Item) -> bool:
    """Whether an item can be the last before a function: anything but an ordinary instruction."""
    return not isinstance(item, Instruction) or item.mnemonic in (*_NO_FALL_THROUGH, *_PADDING, "s_trap")


def split_functions(
    items: list[Item], entries: Container[str], kernels: Mapping[str, Kernel], targets: set[Label]
) -> Iterator[Function]:
    """The functions that start at the labels named in `entries`, and one for any code before the first."""
    starts = [index for index, item in enumerate(items) if isinstance(item, Label) and item.name in entries]
    for start, end in zip([0, *starts], [*starts, len(items)], strict=True):
        body = _without_padding(items[start:end], targets)
        name = body[0].name if body and isinstance(body[0], Label) else ""
        if not body or (name not in kernels and all(isinstance(item, Label) for item in body)):
            continue
        kernel = kernels.get(name)
        # In a file that declares no kernel, code that ends the program is taken for one.
        if not kernels and any(
            isinstance(item, Instruction) and item.mnemonic == "s_endpgm" for item in body
        ):
            kernel = Kernel()
        yield Function(name, _extent(body), body, kernel)


def _without_padding(body: list[Item], targets: set[Label]) -> list[Item]:
    """Drops the padding and data that follow the last instruction, if control cannot reach them."""
    for index in reversed(range(len(body))):
        item = body[index]
        if item in targets:
            break
        if isinstance(item, Instruction) and item.mnemonic not in _PADDING:
            return body[: index + 1] if item.mnemonic in _NO_FALL_THROUGH else body
    return body


def _extent(body: list[Item]) -> Span:
    """The text from the first item to the last one in the same file, with macros counted at their uses."""
    first = body[0].span if isinstance(body[0], Label) else (body[0].span, *body[0].uses)[-1]
    for item in reversed(body):
        last = item.span if isinstance(item, Label) else (item.span, *item.uses)[-1]
        if last.file == first.file and last.end >= first.end:
            return Span(first.start, last.end, first.file)
    return first
