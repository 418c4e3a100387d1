"""Phis, calls and assumptions, and the instructions that building a graph adds."""

from collections.abc import Iterator

from asynclint.ir.effects import Assume, Effect, End, Fence, GlobalAccess, Returned, Unknown
from asynclint.ir.instruction import Instruction, Phi
from asynclint.ir.symbols import Argument
from asynclint.ir.types import UNKNOWN
from asynclint.ir.values import Value, View, paired_leaves, type_bounds, unknown_value
from asynclint.semantics.context import Context
from asynclint.semantics.rules import VALUES, effects_of, value_of
from asynclint.semantics.site import Derived, Site, evaluate
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import LANE, UNBOUNDED, Bounds, Term, new_symbol

VALUES["fresh"] = lambda site: site.fresh(site.type)


def kernel_input(context: Context, argument: Argument, owner: Operation) -> Instruction:
    """A value that comes from outside the kernel."""
    name, type_, divisibility, _, is_owned = argument[:5]
    instruction = Derived(
        owner, lambda _: context.input(name, type_, owner, divisibility, is_owned), (), type_
    )
    if is_owned:  # it counts towards the chip's capacity even if nothing uses it
        evaluate(context, instruction)
    return instruction


@value_of("copy", only_moves=True)
def _copy(site: Site) -> Value:
    return site.value(0)


@value_of("project", only_moves=True)
def _project(site: Site) -> Value:
    """The result `index` of an instruction that has several."""
    whole, index = site.operand(0), site.immediates["index"]
    results = site.context.values[whole]
    if not isinstance(results, list) or index >= len(results):
        raise whole.error("has another number of results")
    value: Value = results[index]
    return value


@value_of("phi")
def _phi(site: Site) -> Value:
    """With several sources, each of its leaves is a variable, which the edges assign."""
    phi, context = site.instruction, site.context
    assert isinstance(phi, Phi)

    def variable(span: Bounds = UNBOUNDED) -> Term:
        symbol = new_symbol("variable", phi.label, span, LANE)
        context.phis[symbol] = phi
        return symbol.term

    def like(value: Value) -> Value:
        if isinstance(value, View):
            return unknown_value(value.type, lambda *_: variable())
        return tuple(map(like, value)) if isinstance(value, tuple) else variable()

    if len(phi.operands) == 1:
        return site.value(0)
    if site.type is not UNKNOWN:
        return unknown_value(site.type, lambda leaf, _: variable(type_bounds(leaf)))
    return like(site.value(0)) if phi.operands else context.varying


def passed(context: Context, phi: Phi, argument: Instruction) -> dict[Term, Term]:
    """What an edge that passes `argument` gives each leaf of a phi."""
    pairs = paired_leaves(evaluate(context, phi), evaluate(context, argument))
    return {leaf: context.varying if given is None else given for leaf, given in pairs}


@effects_of("call.enter call.leave")
def _inlined_call(site: Site) -> Iterator[Effect]:
    """The calling convention drains the counters round a call that the compiler leaves in."""
    if site.immediates["noinline"]:
        yield Fence(site.op, lds=True, vm=True, unconditional=True)
    if site.opcode == "call.leave":
        yield Returned(site.op)


@effects_of("unknown")
def _unknown(site: Site) -> Iterator[Effect]:
    """With the immediate `nested`, it matters only if one of those instructions uses LDS or synchronizes."""
    immediates = site.immediates
    nested = (
        effect for each in immediates.get("nested", ()) for effect in site.context.effects.get(each, ())
    )
    if "nested" not in immediates or not all(isinstance(effect, GlobalAccess) for effect in nested):
        yield Unknown(site.op, immediates["reason"], immediates["advice"])


@effects_of("assume")
def _assume(site: Site) -> Iterator[Effect]:
    if (condition := site.term(0)) != 1:
        yield Assume(site.op, condition)


@effects_of("trap ubsantrap")
def _trap(site: Site) -> Iterator[Effect]:
    """The whole launch ends, so what is in flight no longer matters."""
    yield Assume(site.op, 0)


@effects_of("amdgcn.endpgm amdgcn.s.endpgm")
def _end(site: Site) -> Iterator[Effect]:
    yield End(site.op)
