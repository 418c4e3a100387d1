"""Compares tensor DMA descriptors, and names the field or the known oddity in which two differ."""

from collections.abc import Sequence

from asynclint.semantics import tensor
from asynclint.semantics.tensor import Field, read_field
from asynclint.symbolic.arithmetic import mod
from asynclint.symbolic.terms import Term, sub

_WORD = 1 << 32
_FIRST_ROW_WORD = tensor.row_field(0, 32).start // 32
_NAMES = {
    tensor.COUNT: "count",
    Field(tensor.WIDE_INDICES.start, 2): "gather flags",
    tensor.LDS_ADDRESS: "LDS address",
    tensor.GLOBAL_ADDRESS: "global address",
    tensor.KIND: "type",
    tensor.MULTICAST: "multicast mask",
    tensor.LOG_ELEMENT: "log2 of the element size",
    tensor.ARRIVES: "barrier flag",
    tensor.ITERATES: "iterate flag",
    tensor.PADS: "pad flag",
    tensor.EARLY_TIMEOUT: "early timeout flag",
    tensor.PAD_INTERVAL: "pad interval field",
    tensor.PAD_AMOUNT: "pad amount field",
    tensor.LDS_BARRIER: "barrier address field",
    **{field: f"tensor dim {n}" for n, field in enumerate(tensor.TENSOR_DIMS)},
    **{field: f"tile dim {n}" for n, field in enumerate(tensor.TILE_DIMS)},
    **{field: f"stride of dim {n}" for n, field in enumerate(tensor.STRIDES, 1)},
}
_WHEN_ITERATING = {
    tensor.LDS_STEP: "LDS step",
    tensor.GLOBAL_STEP: "global step",
    tensor.ITERATIONS: "iteration count field",
}


def _row_bits(words: Sequence[Term]) -> int:
    """Of a gather's indices, or 0 for a tile. The flags come in either order, and both mean 32 bits."""
    flags = [read_field(words, each) for each in (tensor.GATHER, tensor.WIDE_INDICES)]
    return 16 * flags.count(1) if all(isinstance(each, int) for each in flags) else 0


def differences(ours: Sequence[Term], theirs: Sequence[Term]) -> list[Term]:
    """For each word, a term that is 0 if it is the same. A gather does not read past its last index."""
    used, bits = len(ours), _row_bits(ours)
    if bits and isinstance(rows := read_field(ours, tensor.TILE_DIMS[1]), int):
        used = _FIRST_ROW_WORD + -(-rows * bits // 32)
    return [mod(sub(b, a), _WORD) for a, b in zip(ours[:used], theirs, strict=False)]


def fields_in(word: int, ours: Sequence[Term]) -> dict[Field, str]:
    """The fields that lie in a word, and last the word itself."""
    names = _NAMES | (_WHEN_ITERATING if read_field(ours, tensor.ITERATES) == 1 else {})
    if (bits := _row_bits(ours)) and word >= _FIRST_ROW_WORD:
        names = {tensor.row_field(n, bits): f"row index {n}" for n in range(256 // bits)}
    found = {field: name for field, name in names.items() if any(p[0] == word for p in field.pieces())}
    found.setdefault(Field(32 * word, 32), f"descriptor word {word}")
    return found


def oddity(field: Field, ours: Sequence[Term], theirs: Sequence[Term]) -> str:
    """Which of upstream's known departures from the hardware's layout explains a field, if one does."""
    want, got = read_field(ours, field), read_field(theirs, field)
    if field == Field(tensor.WIDE_INDICES.start, 2) and {want, got} == {1, 2}:
        return "the gather bits 30 and 31 are swapped"
    tile = tensor.TILE_DIMS
    if field == tile[3] and read_field(ours, tensor.ITERATES) == 0 and got == read_field(ours, tile[2]):
        return "tile dim 2 is written into the field of tile dim 3"
    if field == tensor.EARLY_TIMEOUT and (want, got) == (0, 1):
        return "early timeout is set whenever there is a workgroup mask"
    if field == tensor.LOG_ELEMENT:
        return "the element size comes from the `tdm_base` type, not from the memrefs"
    if field in tensor.STRIDES:
        inner = [1, *(read_field(ours, each) for each in tensor.STRIDES)][tensor.STRIDES.index(field)]
        return "the strides are off by one dimension" if got == inner else ""
    return ""
