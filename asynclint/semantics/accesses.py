"""The loads, stores and atomics that only AMD's dialects and intrinsics have."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product

from asynclint.frontends.mlir.dialects.memref import space_of
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.effects import Effect, Piece
from asynclint.ir.types import GLOBAL, LDS
from asynclint.ir.values import Value, leaves
from asynclint.semantics.llvm import pointer_access
from asynclint.semantics.memory import (
    BUFFER_ATOMICS,
    VOLATILE_BIT,
    access,
    box_pieces,
    buffer_access,
    byte_width,
    cache_policy,
    loaded,
    memref_type,
)
from asynclint.semantics.site import Site, effects_of, value_of
from asynclint.symbolic.terms import total

_TRANSPOSES = ("tr4.b64", "tr6.b96", "tr8.b64", "tr16.b64", "tr16.b128")
_MATRIX = re.compile(r"!gpu\.mma_matrix<(\d{1,6})x(\d{1,6})x")
_COHERENT_BITS = 0b10001  # of a cache policy: the load is meant to see the stores of others


@effects_of(" ".join(f"rocdl.ds.{verb}.{shape}" for verb in ("read", "load") for shape in _TRANSPOSES))
def _transposing_read(site: Site) -> Iterator[Effect]:
    return pointer_access(site, LDS, 0, site.form.result, writes=False)


@effects_of("rocdl.ds.append rocdl.ds.consume")
def _wave_counter(site: Site) -> Iterator[Effect]:
    return pointer_access(site, LDS, 0, read_type(("i32",)), writes=True, atomic=True)


@effects_of(
    "rocdl.global.load.tr.b64 rocdl.global.load.tr.b128 rocdl.global.load.tr4.b64 rocdl.global.load.tr6.b96"
    " rocdl.cluster.load.b32 rocdl.cluster.load.b64 rocdl.cluster.load.b128"
    " rocdl.av.load.b128 rocdl.av.store.b128"
)
def _pointer_first(site: Site) -> Iterator[Effect]:
    """One instruction, whose name ends in its width."""
    width, space = int(site.name.rpartition(".b")[2]) // 8, (site.form.inputs or [site.form.result])[0].space
    return access(site, space, "store" in site.name, width, lambda: [Piece(site.term(0), width)])


for _kind, _verb in product(("raw", "raw.ptr", "struct", "struct.ptr"), ("load", "store")):
    effects_of(f"rocdl.{_kind}.buffer.{_verb} rocdl.{_kind}.buffer.{_verb}.format")(buffer_access)
    effects_of(f"rocdl.{_kind}.tbuffer.{_verb} rocdl.{_kind}.atomic.buffer.load")(buffer_access)
    effects_of(" ".join(f"rocdl.{_kind}.buffer.atomic.{each}" for each in BUFFER_ATOMICS))(buffer_access)


@value_of("rocdl.raw.buffer.load rocdl.raw.ptr.buffer.load")
def _buffer_value(site: Site) -> Value:
    result = site.form.result
    address = total([next(leaves(site.value(0))), *site.rest(1, 3)])
    may_change = bool(cache_policy(site, 3) & (VOLATILE_BIT | _COHERENT_BITS))
    return loaded(site, GLOBAL, address, result, may_change) if byte_width(result) else site.fresh(result)


def _matrix(writes: bool, site: Site) -> Iterator[Effect]:
    """The lanes of a wave share a matrix in a way that is not fixed, so each may touch all of it."""
    form, type_, memref = site.form, memref_type(site), int(writes)
    shape = next(filter(None, (_MATRIX.match(each.name) for each in form.inputs + form.outputs)), None)
    stride = form.number("leadDimension")
    if type_ is None or shape is None or stride is None:
        raise site.error("needs a memref, a matrix type and its `leadDimension`")
    sizes = [int(shape[1]), int(shape[2])]
    if "transpose" in form.keywords or "transpose" in form.attributes:
        sizes.reverse()

    def pieces() -> list[Piece]:
        return box_pieces(site.view(memref, type_), site.rest(memref + 1), sizes, [stride, 1])

    return access(site, space_of(site, type_, memref), writes, type_.element.size, pieces)


effects_of("gpu.subgroup_mma_load_matrix")(partial(_matrix, False))
effects_of("gpu.subgroup_mma_store_matrix")(partial(_matrix, True))
