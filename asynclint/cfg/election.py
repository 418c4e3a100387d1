"""Recognizes the sequence in which the first wave at a workgroup barrier signals the cluster's.

It is what the backend makes of `s.cluster.barrier`: `signal.isfirst`, the wait, and a branch round the
cluster signal. All waves have met by then, so it does not matter which one was first.
"""

from collections.abc import Iterator

from asynclint.frontends.mlir.dialects.control import Choice, Jump
from asynclint.frontends.mlir.syntax.form import full_text, ssa_names
from asynclint.semantics.immediates import immediate
from asynclint.semantics.site import CONTROL, Scope, Site
from asynclint.source.operations import Operation, ops_within, region_of

WORKGROUP_BARRIER, CLUSTER_BARRIER = -1, -3
_CONSTANTS = ("arith.constant", "llvm.mlir.constant")
_ENDS = ("scf.yield", "cf.br", "llvm.br")


def _statements(ops: list[Operation], outer: Scope) -> Iterator[Site]:
    """The ops, less the constants among them."""
    scope = Scope(outer.context, outer)
    for op in ops:
        site = Site(op, scope)
        if op.name in _CONSTANTS:
            scope.names[op.results] = site
            continue
        if op.name in ("llvm.call_intrinsic", "llvm.call"):
            site.name_intrinsic()
        yield site


def _is(site: Site | None, name: str, barrier: int) -> bool:
    return site is not None and site.name == name and immediate(site, "id", 0) == barrier


def _guarded(branch: Site, flag: Site) -> list[Operation]:
    """The ops that a branch runs only where `flag` holds, if its other side does nothing."""
    if branch.name not in ("scf.if", "cf.cond_br", "llvm.cond_br") or branch.operand(0) is not flag:
        return []
    meaning = CONTROL[branch.name](branch)
    if isinstance(meaning, Choice):
        is_one_sided = all(op.name in _ENDS for block in meaning.otherwise for op in block.ops)
        ops = [op for block in meaning.cases[0][1] for op in block.ops]
        return ops if is_one_sided and not branch.op.results else []
    assert isinstance(meaning, Jump)
    side, region = meaning.cases[0][1], region_of(branch.op)
    ops = next((b.ops for b in region if b.label == side.label and b.start > branch.op.start), [])
    entries = [
        op for block in region for op in block.ops[-1:] if side.label in Site(op, flag.scope).form.items
    ]
    rejoins = (
        ops and ops[-1].name in _ENDS and meaning.otherwise.label in Site(ops[-1], flag.scope).form.items
    )
    return ops if rejoins and len(entries) <= 1 and not meaning.otherwise.arguments else []


def elected_signal(isfirst: Site) -> Operation | None:
    """The cluster signal that a `signal.isfirst` guards, if its result does nothing else."""
    op = isfirst.op
    block = next((each.ops for each in region_of(op) if op in each.ops), [op])
    following = _statements(block[block.index(op) + 1 :], isfirst.scope)
    wait, branch = next(following, None), next(following, None)
    if not _is(wait, "rocdl.s.barrier.wait", WORKGROUP_BARRIER) or branch is None:
        return None
    body = [each for each in _statements(_guarded(branch, isfirst), branch.scope) if each.name not in _ENDS]
    if len(body) != 1 or not _is(body[0], "rocdl.s.barrier.signal", CLUSTER_BARRIER):
        return None
    others = (inner for each in region_of(op) for outer in each.ops for inner in ops_within(outer))
    uses = sum(ssa_names(full_text(each)).count(op.results) for each in others if each.start > op.start)
    return body[0].op if uses == 1 else None
