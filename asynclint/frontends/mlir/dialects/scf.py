"""Control flow: `scf`, `cf`, `func`, and the branches and calls of `llvm`."""

import re
from collections.abc import Callable
from functools import reduce

from asynclint.frontends.mlir.control import (
    Call,
    Choice,
    Control,
    Inline,
    Jump,
    Loop,
    Opaque,
    Return,
    Target,
    While,
    Yield,
)
from asynclint.frontends.mlir.registry import (
    OpSite,
    control_of,
    spelled,
)
from asynclint.frontends.mlir.syntax.attributes import groups, integer, integers, is_group, words
from asynclint.frontends.mlir.syntax.form import entries_of, full_text, operands_in, ssa_names
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Part, Parts
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.instruction import Instruction, Operand
from asynclint.semantics.integer import bits_of
from asynclint.symbolic.arithmetic import ceil_div, floor_div, is_zero, less, maximum, mod, wrap
from asynclint.symbolic.terms import Term, add, bounds, mul, product_of, sub

CALLS = spelled("call", "call func.call llvm.call util.call tt.call func.call_indirect call_indirect")
_LINEAR = re.compile(r"linear_dim_(\d)")


def entry_names(site: OpSite, region: int = 0) -> list[str]:
    blocks = site.op.regions[region] if region < len(site.op.regions) else None
    if blocks is None:
        raise site.error("lacks its body")
    return ssa_names(blocks[0].arguments) if blocks else []


def assignments(site: OpSite, parts: Parts) -> tuple[list[str], list[Instruction]]:
    """The two sides of a list such as `(%a = %x, %b = %y)`."""
    names, pairs = ssa_names(full_text(site.op)), operands_in(parts)
    return [names[each.position] for each in pairs[::2]], [site.operand(each) for each in pairs[1::2]]


def counter_named(name: str) -> Callable[[Instruction], dict[str, Instruction]]:
    return lambda counter: {name: counter}


@control_of("scf.for")
def _for(site: OpSite) -> Control:
    unsigned = not site.form.keywords.isdisjoint(("unsigned", "unsignedCmp"))
    names = entry_names(site)
    if site.op.generic and names:
        lower, upper, step = map(site.operand, range(3))
        return Loop(lower, upper, step, counter_named(names[0]), names[1:], site.operands[3:], unsigned)
    lower, upper, step = map(site.operand, range(1, 4))
    counter = counter_named(ssa_names(full_text(site.op))[0])
    return Loop(lower, upper, step, counter, *assignments(site, site.form.clause("iter_args")), unsigned)


@control_of("scf.if")
def _if(site: OpSite) -> Control:
    entry_names(site)
    regions = site.op.regions
    return Choice([(site.operand(0), regions[0])], regions[1] if len(regions) > 1 else [])


def _equals(site: OpSite, number: int, bits: int = 64) -> Instruction:
    """A case may be spelled signed or unsigned."""
    return site.computed(lambda value: is_zero(sub(value, wrap(number, bits))), site.operand(0))


@control_of("scf.index_switch")
def _index_switch(site: OpSite) -> Control:
    entry_names(site)
    items, regions = site.form.items, site.op.regions
    if site.op.generic:
        numbers, default, rest = integers(site.form.attributes.get("cases")), regions[0], regions[1:]
    else:
        numbers = [integer(items[n + 1 :]) or 0 for n, item in enumerate(items) if item == "case"]
        default, rest = regions[-1], regions[:-1]
    return Choice([(_equals(site, n), region) for n, region in zip(numbers, rest, strict=False)], default)


@control_of("scf.while")
def _while(site: OpSite) -> Control:
    entry_names(site, 1)
    if site.op.generic:
        return While(entry_names(site), site.operands)
    return While(*assignments(site, (site.form.brackets("(") or [()])[0]))


@control_of("scf.execute_region memref.alloca_scope")
def _inline(site: OpSite) -> Control:
    entry_names(site)
    return Inline({})


@control_of("scf.yield affine.yield memref.alloca_scope.return scf.forall.in_parallel")
def _yield(site: OpSite) -> Control:
    return Yield([] if site.op.regions else site.operands)


@control_of("scf.condition")
def _condition(site: OpSite) -> Control:
    return Yield(site.operands[1:], site.operand(0))


@control_of("return func.return gpu.return llvm.return util.return tt.return gpu.terminator llvm.unreachable")
def _return(site: OpSite) -> Control:
    return Return(site.operands)


@control_of(CALLS)
def _call(site: OpSite) -> Control:
    return Call()


def _targets(site: OpSite, part: Part) -> list[Target]:
    """Each `^label(%a, %b : types)` of a custom form."""
    found = []
    for n, item in enumerate(part):
        if isinstance(item, str) and item[0] == "^":
            listed = inside(part[n + 1]) if n + 1 < len(part) and is_group(part[n + 1], "(") else ()
            found.append(Target(item, [site.operand(each) for each in operands_in(listed)]))
    return found


def _generic_targets(site: OpSite, counts: list[int], start: int) -> list[Target]:
    labels = [str(part[0]) for parts in site.form.brackets("[") for part in parts if part]
    found = []
    for label, count in zip(labels, counts, strict=False):
        found.append(Target(label, site.operands[start : start + count]))
        start += count
    return found


@control_of("cf.br llvm.br")
def _branch(site: OpSite) -> Control:
    generic = site.op.generic
    targets = _generic_targets(site, [len(site.operands)], 0) if generic else _targets(site, site.form.items)
    if len(targets) != 1:
        raise site.error("needs one successor")
    return Jump([], targets[0])


@control_of("cf.cond_br llvm.cond_br")
def _conditional_branch(site: OpSite) -> Control:
    counts = [len(segment) for segment in site.form.segments[1:]] or [0, 0]
    targets = _generic_targets(site, counts, 1) if site.op.generic else _targets(site, site.form.items)
    if len(targets) != 2:
        raise site.error("needs two successors")
    return Jump([(site.operand(0), targets[0])], targets[1])


def _flag_bits(site: OpSite) -> int:
    """The width of the value that a switch tests. The custom forms give its type right after it."""
    form = site.form
    if site.op.generic:
        return bits_of(form.inputs[0]) if form.inputs else 64
    return bits_of(read_type(form.after(":")[:1]))


@control_of("cf.switch llvm.switch")
def _switch(site: OpSite) -> Control:
    form = site.form
    if site.op.generic and len(form.segments) > 1:
        counts = integers(form.attributes.get("case_operand_segments"))
        targets = _generic_targets(site, [len(form.segments[1]), *counts], 1)
        numbers = integers(form.attributes.get("case_values"))
    else:
        cases = [part for group in groups(form.items, "[") for part in group.parts]
        targets = _targets(site, form.items) + [target for part in cases for target in _targets(site, part)]
        numbers = [part[0] for part in cases if part and isinstance(part[0], int)]
    if len(targets) != len(numbers) + 1:
        raise site.error("needs a default, and a successor for each case")
    bits = _flag_bits(site)
    return Jump(
        [(_equals(site, n, bits), target) for n, target in zip(numbers, targets[1:], strict=True)], targets[0]
    )


def _forall_ranges(site: OpSite) -> tuple[list[str], list[list[int | Operand]]]:
    """The counters' names, and the lower bounds, upper bounds and steps."""
    form = site.form
    if site.op.generic:
        keys = ("staticLowerBound", "staticUpperBound", "staticStep")
        return entry_names(site), [form.mixed(*pair) for pair in zip(keys, form.segments, strict=False)]
    lists = [entries_of(parts) for parts in form.brackets("(")[: 2 if "in" in form.head else 4]]
    if len(lists) < 2:
        raise site.error("lacks its bounds")
    rank = len(lists[0])
    ranges: list[list[int | Operand]] = lists[1:] if len(lists) == 4 else [[0] * rank, lists[1], [1] * rank]
    return ssa_names(site.op.text)[:rank], ranges


def _rank_of(mapping: list[str]) -> int:
    """0 for the dimension that varies fastest."""
    if linear := next(filter(None, map(_LINEAR.fullmatch, mapping)), None):
        return int(linear[1])
    return next(("xyz".index(word) for word in mapping if word in ("x", "y", "z")), 0)


@control_of("scf.forall")
def _forall(site: OpSite) -> Control:
    entry_names(site)
    names, ranges = _forall_ranges(site)
    listed = site.form.attributes.get("mapping", ())
    parts = inside(listed[0] if listed else None)
    mappings = [words(part) for part in parts]
    kinds = {mapping[0].rpartition(".")[2] for mapping in mappings if mapping}
    if len(kinds) != 1 or len(mappings) != len(names) or [len(each) for each in ranges] != [len(names)] * 3:
        return Opaque("is not mapped to threads, waves or workgroups")
    kind, threads = kinds.pop(), site.context.threads
    lowers, uppers, steps = ([site.source(entry) for entry in entries] for entries in ranges)
    counts = [
        site.computed(lambda low, high, step: maximum(ceil_div(sub(high, low), step), 0), *each)
        for each in zip(lowers, uppers, steps, strict=True)
    ]
    ranks = [
        integer(inside(p[-1])[0]) or 0 if kind == "lane_id" else _rank_of(m)
        for p, m in zip(parts, mappings, strict=True)
    ]

    def counter(dimension: int, index: Instruction | Term) -> Instruction:
        return site.computed(
            lambda low, step, n: add(low, mul(step, n)), lowers[dimension], steps[dimension], index
        )

    if kind in ("block", "workgroup_mapping"):

        def workgroup(d: int) -> Instruction:
            unknown = site.context.workgroup_index
            return site.computed(lambda n: unknown(names[d], d, (0, max(bounds(n)[1] - 1, 0))), counts[d])

        return Inline({name: counter(d, workgroup(d)) for d, name in enumerate(names)})
    lane_count = threads.wave_size
    units = {"thread": (threads.flat, threads.count), "warp": (threads.wave, threads.wave_count)}
    units |= dict.fromkeys(("lane", "lane_id"), (threads.lane, lane_count))
    if kind not in units:
        return Opaque(f"is mapped to `{kind}`")
    first, stride = units[kind]
    if kind in ("thread", "warp") and not any(_LINEAR.fullmatch(word) for each in mappings for word in each):
        ids = (floor_div(threads.ids[0], lane_count if kind == "warp" else 1), *threads.ids[1:])
        return _grid(
            site, {name: counter(d, ids[ranks[d]]) for d, name in enumerate(names)}, ids, ranks, counts
        )
    order = sorted(range(len(names)), key=ranks.__getitem__)

    def bind(flat: Instruction) -> dict[str, Instruction]:
        bound = {}
        for d in order:
            bound[names[d]] = counter(d, flat if d == order[-1] else site.computed(mod, flat, counts[d]))
            flat = site.computed(floor_div, flat, counts[d])
        return bound

    total = site.computed(lambda *sizes: product_of(sizes), *counts)
    return Loop(site.computed(lambda: first), total, site.computed(lambda: stride), bind, [], [])


def _grid(
    site: OpSite,
    bound: dict[str, Instruction],
    ids: tuple[Term, ...],
    ranks: list[int],
    counts: list[Instruction],
) -> Control:
    """Each thread or wave inside the bounds runs the body once; an unmapped axis has one index."""

    def inside_bounds(*sizes: Term) -> Term:
        limits = dict(zip(ranks, sizes, strict=True))
        return reduce(mul, (less(ids[axis], limits.get(axis, 1)) for axis in range(3)))

    return Inline(bound, site.computed(inside_bounds, *counts))
