"""The loads, stores and atomics that only AMD's intrinsics have."""

from collections.abc import Iterator
from itertools import product

from asynclint.ir.effects import Effect, Piece
from asynclint.ir.types import GLOBAL, LDS, integer_type
from asynclint.ir.values import Value, leaves
from asynclint.semantics.memory import (
    BUFFER_ATOMICS,
    VOLATILE_BIT,
    access,
    buffer_access,
    byte_width,
    cache_policy,
    loaded,
)
from asynclint.semantics.pointers import pointer_access
from asynclint.semantics.rules import effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.terms import total

_TRANSPOSES = ("tr4.b64", "tr6.b96", "tr8.b64", "tr16.b64", "tr16.b128")
_COHERENT_BITS = 0b10001  # of a cache policy: the load is meant to see the stores of others


@effects_of(" ".join(f"amdgcn.ds.{verb}.{shape}" for verb in ("read", "load") for shape in _TRANSPOSES))
def _transposing_read(site: Site) -> Iterator[Effect]:
    return pointer_access(site, LDS, 0, site.type, writes=False)


@effects_of("amdgcn.ds.append amdgcn.ds.consume")
def _wave_counter(site: Site) -> Iterator[Effect]:
    return pointer_access(site, LDS, 0, integer_type(32), writes=True, atomic=True)


@effects_of(
    "amdgcn.global.load.tr.b64 amdgcn.global.load.tr.b128 amdgcn.global.load.tr4.b64"
    " amdgcn.global.load.tr6.b96 amdgcn.cluster.load.b32 amdgcn.cluster.load.b64 amdgcn.cluster.load.b128"
    " amdgcn.av.load.b128 amdgcn.av.store.b128"
)
def _pointer_first(site: Site) -> Iterator[Effect]:
    """One instruction, whose name ends in its width."""
    width, space = int(site.opcode.rpartition(".b")[2]) // 8, site.first_type.space
    return access(site, space, "store" in site.opcode, width, lambda: [Piece(site.term(0), width)])


for _kind, _verb in product(("raw", "raw.ptr", "struct", "struct.ptr"), ("load", "store")):
    effects_of(f"amdgcn.{_kind}.buffer.{_verb} amdgcn.{_kind}.buffer.{_verb}.format")(buffer_access)
    effects_of(f"amdgcn.{_kind}.tbuffer.{_verb} amdgcn.{_kind}.atomic.buffer.load")(buffer_access)
    effects_of(" ".join(f"amdgcn.{_kind}.buffer.atomic.{each}" for each in BUFFER_ATOMICS))(buffer_access)


@value_of("amdgcn.raw.buffer.load amdgcn.raw.ptr.buffer.load")
def _buffer_value(site: Site) -> Value:
    result = site.type
    address = total([next(leaves(site.value(0))), *site.rest(1, 3)])
    may_change = bool(cache_policy(site, 3) & (VOLATILE_BIT | _COHERENT_BITS))
    return loaded(site, GLOBAL, address, result, may_change) if byte_width(result) else site.fresh(result)


@value_of("amdgcn.s.buffer.load")
def _scalar_buffer_value(site: Site) -> Value:
    """It differs between threads only as its descriptor and its offset do."""
    return site.fresh(site.type, like=total([*leaves(site.value(0)), site.term(1)]))
