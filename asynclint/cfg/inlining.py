"""Builds a kernel's graph from its regions, branches and calls."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from asynclint.cfg.graph import Block, Edge, Graph, Parameter
from asynclint.cfg.promotion import promote_slots
from asynclint.frontends.mlir.dialects import control
from asynclint.frontends.mlir.dialects.vector import masked_op
from asynclint.frontends.mlir.entry import entry_scope
from asynclint.frontends.mlir.syntax.form import full_text, ssa_names
from asynclint.frontends.mlir.syntax.symbols import attributions, block_parameters, function_parameters
from asynclint.frontends.mlir.syntax.tree import Region
from asynclint.ir.effects import Assume, ByKind, Define, Effect, Fence, GlobalAccess, Returned, Unknown
from asynclint.ir.types import LDS
from asynclint.ir.values import Value
from asynclint.semantics import catalogue
from asynclint.semantics.context import Context
from asynclint.semantics.site import CONTROL, Scope, Site, result_names
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import below, less
from asynclint.symbolic.terms import add

MAX_INLINED_OPS = 200_000
_CALLS = ("llvm.call_intrinsic", "llvm.call")
_FUNCTION_VALUES = ("llvm.mlir.addressof", "func.constant")

_Leave = Callable[[Block, control.Yield], None]


class _Call(NamedTuple):
    """The function that is being flattened, and where its returns go."""

    stack: tuple[Operation, ...]
    after: Block
    results: list[Site]


def _projection(position: int, site: Site) -> Value:
    whole = site.operands[0]
    if not isinstance(whole.result, list) or position >= len(whole.result):
        raise whole.error("has another number of results")
    value: Value = whole.result[position]
    return value


class _Flattener:
    def __init__(self, context: Context, function: Operation) -> None:
        self.context = context
        self.nodes = [Block(function, 0), Block(function, 0)]
        self.call = _Call((function,), self.nodes[1], [])
        self.parameters: list[Parameter] = []
        self.results: dict[Site, list[Site]] = {}
        # Values may be used before the text defines them, so effects wait until all names are known.
        self.pending: dict[Site, tuple[int, Callable[[Site], Iterable[Effect]]]] = {}
        self.effects: dict[Site, list[Effect]] = {}
        self.inlined = 0
        self.entered: set[int] = set()  # the identity of each region that is in the graph

    def node(self, op: Operation) -> Block:
        self.nodes.append(Block(op, len(self.call.stack) - 1))
        return self.nodes[-1]

    def parameter(self, site: Site, name: str) -> Parameter:
        self.parameters.append(Parameter(site.op, site.scope, name))
        return self.parameters[-1]

    def link(
        self, source: Block, target: Block, parameters: Iterable[Site] = (), values: Iterable[Site] = ()
    ) -> None:
        pairs = [(p, value) for p, value in zip(parameters, values, strict=False) if isinstance(p, Parameter)]
        for parameter, value in pairs:
            parameter.incoming.append(value)
        source.edges.append(Edge(target, pairs))

    def branch(self, source: Block, site: Site, condition: Site) -> tuple[Block, Block]:
        source.op, source.condition = site.op, condition
        sides = self.node(site.op), self.node(site.op)
        for side in sides:
            self.link(source, side)
        return sides

    def emit(self, node: Block, site: Site, rule: Callable[[Site], Iterable[Effect]]) -> None:
        """Adds effects that the flattening itself causes."""
        marker = site.derive(lambda _: 0)
        node.sites.append(marker)
        self.pending[marker] = (node.depth, lambda _: rule(site))

    def declare(self, op: Operation, scope: Scope) -> Site:
        site = Site(op, scope)
        if op.name in _CALLS:
            site.name_intrinsic()
        elif op.name == "vector.mask":
            site = masked_op(site)
        elif op.name in catalogue.CASTS_OUT_OF_LDS and any(each.space == LDS for each in site.form.inputs):
            self.context.casts_lds = True
        results = op.results
        if results and "," not in results and ":" not in results and site.name not in CONTROL:
            scope.names[results] = site
        elif names := result_names(op):
            if site.name in CONTROL:
                self.results[site] = [self.parameter(site, name) for name in names]
            elif len(names) > 1:
                self.results[site] = [site.derive(partial(_projection, n), [site]) for n in range(len(names))]
            scope.names.update(zip(names, self.results.get(site, [site]), strict=True))
        return site

    def region(
        self, region: Region, start: Block, outer: Scope, bound: dict[str, Site], leave: _Leave
    ) -> None:
        self.entered.add(id(region))
        scope = Scope(self.context, outer)
        scope.names.update(bound)
        blocks: dict[str, tuple[Block, list[Site]]] = {}
        for block in region[1:]:
            if block.label in blocks:
                raise InputError(f"the block `{block.label}` is defined twice", block.start)
            op = block.ops[0] if block.ops else start.op
            declared = [
                Parameter(op, scope, p.name, p.type) for p in block_parameters(block, self.context.decoder)
            ]
            self.parameters += declared
            scope.names.update((each.label, each) for each in declared)
            blocks[block.label] = (self.node(op), list(declared))
        bodies = [[self.declare(op, scope) for op in block.ops] for block in region] or [[]]
        for number, sites in enumerate(bodies):
            node: Block | None = blocks[region[number].label][0] if number else start
            for site in sites:
                if node is None:
                    raise site.error("follows the op that ends its block")
                node = self.statement(site, node, blocks, leave)
            if node is not None:
                leave(node, control.Yield([]))

    def statement(
        self, site: Site, node: Block, blocks: dict[str, tuple[Block, list[Site]]], leave: _Leave
    ) -> Block | None:
        """Adds an op, and gives the node in which control goes on."""
        rule = CONTROL.get(site.name)
        if rule is None:
            if site.op.name == "gpu.launch":  # a kernel of its own
                return node
            self.plain(site, node)
            if site.op.regions:
                return self.opaque(site, node, "is not modelled")
            if blocks and "^" in site.op.text and '"' not in site.op.text:
                reason = f"the branch `{site.name}` is not modelled"
                self.emit(
                    node, site, lambda _: [Unknown(site.op, reason, "lower it to `cf` or `llvm` branches")]
                )
            return node
        try:
            meaning = rule(site)
        except InputError as error:
            raise site.placed(error) from None
        if site.op.regions and isinstance(meaning, control.Jump | control.Yield | control.Return):
            node = self.opaque(site, node, "is not modelled")
        if isinstance(meaning, control.Jump):
            self.jump(site, node, meaning, blocks)
        elif isinstance(meaning, control.Yield):
            leave(node, meaning)
        elif isinstance(meaning, control.Return):
            self.link(node, self.call.after, self.call.results, meaning.values)
        else:
            node = self.structured(site, node, meaning)
            self.require_entered(site.op)
            return node
        return None

    def require_entered(self, op: Operation) -> None:
        """A region that is left out would pass unchecked."""
        if any(id(region) not in self.entered for region in op.regions):
            raise InputError(f"`{op.name}` has a region too many", op.start)

    def plain(self, site: Site, node: Block) -> None:
        node.sites.append(site)
        node.sites += self.results.get(site, ())
        if catalogue.may_act(site.name):
            self.pending[site] = (node.depth, catalogue.effects)

    def jump(
        self, site: Site, node: Block, jump: control.Jump, blocks: dict[str, tuple[Block, list[Site]]]
    ) -> None:
        for condition, target in (*jump.cases, (None, jump.otherwise)):
            if target.label not in blocks:
                raise site.error(f"jumps to `{target.label}`, which is not a later block of its region")
            block, parameters = blocks[target.label]
            if len(parameters) != len(target.arguments):
                raise site.error(f"passes `{target.label}` another number of values than it takes")
            taken, node = self.branch(node, site, condition) if condition else (node, node)
            self.link(taken, block, parameters, target.arguments)

    def structured(self, site: Site, node: Block, meaning: control.Control) -> Block:
        results, regions, scope = self.results.get(site, []), site.op.regions, site.scope
        if isinstance(meaning, control.Call):
            return self.invoke(site, node, meaning)
        if isinstance(meaning, control.Opaque):
            return self.opaque(site, node, meaning.reason)
        after = self.node(site.op)

        def finish(end: Block, left: control.Yield) -> None:
            self.link(end, after, results, left.values)

        if isinstance(meaning, control.Choice):
            for condition, region in meaning.cases:
                taken, node = self.branch(node, site, condition)
                self.region(region, taken, scope, {}, finish)
            self.region(meaning.otherwise, node, scope, {}, finish)
        elif isinstance(meaning, control.Inline):
            if meaning.condition is not None:
                node, skipped = self.branch(node, site, meaning.condition)
                self.link(skipped, after)
            self.region(regions[0], node, scope, self.with_unknown_names(site, 0, meaning.bound), finish)
        elif isinstance(meaning, control.Loop):
            self.counted_loop(site, node, meaning, finish)
        elif isinstance(meaning, control.While):
            self.while_loop(site, node, meaning, finish)
        return after

    def counted_loop(self, site: Site, node: Block, loop: control.Loop, finish: _Leave) -> None:
        head, counter = self.node(site.op), self.parameter(site, "the loop counter")
        carried: list[Site] = [self.parameter(site, name) for name in loop.carried]
        self.emit(
            node, site, lambda _: [Assume(site.op, c) for c in [less(0, loop.step.as_term())] if c != 1]
        )
        self.link(node, head, [counter, *carried], [loop.lower, *loop.initial])
        body, done = self.branch(
            head, site, site.computed(below if loop.unsigned else less, counter, loop.upper)
        )
        finish(done, control.Yield(carried))
        following = site.computed(add, counter, loop.step)

        def repeat(end: Block, left: control.Yield) -> None:
            self.link(end, head, [counter, *carried], [following, *left.values])

        bound = loop.bind(counter) | dict(zip(loop.carried, carried, strict=True))
        self.region(site.op.regions[0], body, site.scope, self.with_unknown_names(site, 0, bound), repeat)

    def while_loop(self, site: Site, node: Block, loop: control.While, finish: _Leave) -> None:
        head, body, (before, after) = self.node(site.op), self.node(site.op), site.op.regions[:2]
        carried: dict[str, Site] = {name: self.parameter(site, name) for name in loop.carried}
        passed: dict[str, Site] = {
            n: self.parameter(site, n) for n in ssa_names(after[0].arguments if after else "")
        }
        self.link(node, head, carried.values(), loop.initial)

        def test(end: Block, left: control.Yield) -> None:
            if left.condition is None:
                raise site.error("lacks its condition")
            again, done = self.branch(end, site, left.condition)
            self.link(again, body, passed.values(), left.values)
            finish(done, left)

        self.region(before, head, site.scope, carried, test)
        self.region(
            after,
            body,
            site.scope,
            passed,
            lambda end, left: self.link(end, head, carried.values(), left.values),
        )

    def with_unknown_names(self, site: Site, region: int, bound: dict[str, Site]) -> dict[str, Site]:
        """Adds what else an op declares for its region, as values that may be anything."""
        blocks, found = site.op.regions[region], dict(bound)
        for each in (
            block_parameters(blocks[0], self.context.decoder) if blocks and blocks[0].arguments else ()
        ):
            if each.name not in found:
                found[each.name] = site.derive(lambda _: self.context.varying)
                found[each.name].holds_lds = each.type.holds_lds()
        for name in ssa_names(full_text(site.op)):
            if name not in found and not site.scope.has(name):
                found[name] = site.derive(lambda _: self.context.varying)
        return found

    def opaque(self, site: Site, node: Block, reason: str) -> Block:
        """Regions that may or may not run."""
        start, before = node, len(self.pending)
        for number, region in enumerate(site.op.regions):
            inside, node = self.branch(node, site, site.derive(lambda _: self.context.maybe))
            rejoin = partial(lambda after, end, _: self.link(end, after), node)
            self.region(region, inside, site.scope, self.with_unknown_names(site, number, {}), rejoin)
        nested = list(islice(reversed(self.pending), len(self.pending) - before))

        def doubt(_: Site) -> list[Effect]:
            effects = (effect for each in nested for effect in self.effects.get(each, ()))
            if all(isinstance(effect, GlobalAccess) for effect in effects):
                return []
            message = f"`{site.name}` {reason}, and its body uses LDS or synchronizes"
            return [Unknown(site.op, message, "check the IR after the pass that lowers it")]

        self.emit(start, site, doubt)
        return node

    def invoke(self, site: Site, node: Block, call: control.Call) -> Block:
        callee, outer, results = call.callee, self.call, self.results.get(site, [])
        if callee is None or callee in outer.stack:
            self.emit(node, site, partial(_unfollowed, callee is not None))
            node.sites.append(site)
            after = self.node(site.op)
            types = site.form.outputs or [site.form.result]
            fresh = [
                site.derive(partial(lambda t, s: s.fresh(t), types[min(n, len(types) - 1)]))
                for n in range(len(results))
            ]
            node.sites += fresh
            self.link(node, after, results, fresh)
            return after
        form, after = self.context.decoder.form(callee), self.node(site.op)
        names = [each.name for each in function_parameters(callee, self.context.decoder)]
        if len(names) - len(attributions(callee, form)) != len(call.arguments):
            raise site.error(f"passes `@{form.symbol}` another number of values than it takes")
        self.inlined += 1 + sum(len(block.ops) for block in callee.regions[0])
        if self.inlined > MAX_INLINED_OPS:
            raise GaveUp(
                f"its calls expand to more than {MAX_INLINED_OPS:,} ops", "check its parts apart", site.op
            )
        self.call = _Call((*outer.stack, callee), after, results)
        entry, end = self.node(site.op), self.node(site.op)
        self.call = self.call._replace(after=end)
        stays = not form.keywords.isdisjoint(("no_inline", "noinline"))

        def drain(_: Site) -> list[Effect]:
            """The waits of the calling convention."""
            return [Fence(site.op, lds=True, vm=True, unconditional=True)] if stays else []

        self.link(node, entry)
        self.emit(entry, site, drain)
        bound = dict(zip(names, call.arguments, strict=False))
        self.region(
            callee.regions[0], entry, Scope(self.context, None), bound, lambda last, _: self.link(last, end)
        )
        self.require_entered(callee)
        self.emit(end, site, lambda _: [*drain(site), Returned(site.op)])
        self.link(end, after)
        self.call = outer
        return after


def _unfollowed(recursive: bool, site: Site) -> list[Effect]:
    name = f"`@{site.form.symbol}`" if site.form.symbol else "the callee"
    if recursive:
        return [Unknown(site.op, f"{name} calls itself", "write the recursion as a loop")]
    advice = "put the callee's body in this module, or inline it"
    if catalogue.takes_lds(site):
        return [Unknown(site.op, f"{name} is given LDS, and its body is not here", advice)]
    is_given_function = any(
        each.name in _FUNCTION_VALUES
        and (f := site.context.symbols.find(each.form.symbol, each.op))
        and f.has_body
        for each in site.visible_operands()
    )
    if not site.form.symbol or is_given_function:
        return [catalogue.indirect_call(site)]
    effects = catalogue.unmodelled_memory(site)
    if site.op.results:
        return effects
    reason = f"the body of {name} is not here, and it may wait or synchronize"
    return [*effects, Unknown(site.op, reason, advice, True)]


def flatten(context: Context, function: Operation) -> Graph:
    """Raises `MlirError` for a malformed op, and `GaveUp` past a limit."""
    builder = _Flattener(context, function)
    entry, exit_ = builder.nodes
    scope = entry_scope(context, function)
    builder.region(function.regions[0], entry, scope, {}, lambda end, _: builder.link(end, exit_))
    builder.require_entered(function)
    for parameter in builder.parameters:
        parameter.seal()
    for load in promote_slots(builder.nodes):
        del builder.pending[load]
    for site, (depth, rule) in builder.pending.items():
        if effects := list(rule(site)):
            builder.effects[site] = effects
            for effect in effects:
                effect.depth = depth
                if isinstance(effect, Define):
                    context.definitions.setdefault(effect.symbol, []).append((site, effect))
    by_kind = ByKind(chain.from_iterable(builder.effects.values()))
    return Graph(context, function, builder.nodes, builder.effects, by_kind)
