"""A kernel's accesses of global memory, by the buffers that they may touch. Offsets are not told apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from asynclint.cfg.graph import Block, Graph, Parameter
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.frontends.mlir.syntax.attributes import string
from asynclint.ir.effects import GlobalAccess, Returned, Transfer, Unknown
from asynclint.semantics.catalogue import CALLS, may_act
from asynclint.semantics.llvm import fence_tags, is_ordered
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.site import CONTROL, EFFECTS, Site
from asynclint.source.operations import Operation
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Symbol, Term, symbols

_State = TypeVar("_State", bound=Hashable)
_ADDRESS_WORDS = slice(2, 4)  # of a tensor descriptor
_TOUCHES_MEMORY = re.compile(r"load|store|atomic")
_SYNCHRONIZES = re.compile(r"atomic|cmpxchg")


class GlobalUse(NamedTuple):
    """What an op does to global memory."""

    writes: bool
    buffers: frozenset[str] | None  # the names of the kernel's pointers; None if it may be any memory
    is_transfer: bool = False

    def conflicts(self, other: "GlobalUse") -> bool:
        """Whether their order matters, even if no two pointers overlap."""
        if not (self.writes or other.writes):
            return False
        return self.buffers is None or other.buffers is None or not self.buffers.isdisjoint(other.buffers)


# Also of an atomic, a poll or a wide fence, which stands for the accesses of other workgroups.
ANYTHING = GlobalUse(True, None)


def global_fence_scope(site: Site) -> str:
    """The scope of a fence that orders global memory between waves, and else nothing."""
    if site.name != "llvm.fence" or "global" not in fence_tags(form := site.form):
        return ""
    scope = string(form.attributes.get("syncscope") or sum(form.clause("syncscope"), ())) or "system"
    return "" if scope.startswith(("wavefront", "singlethread")) else scope.removesuffix("-one-as")


def inputs_of(site: Site) -> list[Site]:
    """The values that a value is made from."""
    return site.incoming if isinstance(site, Parameter) else site.visible_operands()


class Traffic:
    """Make it within the graph's `term_scope`. Afterwards it reads no terms."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.structure = Structure(graph)
        self._variables = Variables(graph, self.structure)
        self._inlined = {each.op for each in graph.of[Returned]}
        self._polls = set(self._find_polls())
        self.uses: dict[Site, set[GlobalUse]] = {}
        self.sites: dict[Operation, list[Site]] = defaultdict(list)  # one for each call that runs the op
        self._places: dict[Site, tuple[Block, int]] = {}
        for node in self.structure.order:
            for index, site in enumerate(node.sites):
                self.sites[site.op].append(site)
                self._places[site] = node, index
                if uses := set(self._uses(site)):
                    self.uses[site] = uses

    def _find_polls(self) -> Iterator[Site]:
        """The ops of each loop that decide whether it goes on."""
        for loop in self.structure.loops.values():
            inside = {site for node in loop.body for site in node.sites}
            if any(isinstance(e, GlobalAccess) for site in inside for e in self.graph.effects.get(site, ())):
                exits = (node for node in loop.body if any(e.target not in loop.body for e in node.edges))
                conditions = [node.condition for node in exits if node.condition]
                yield from inside.intersection(reached(conditions, inputs_of))

    def _buffers(self, address: Term) -> frozenset[str] | None:
        objects = objects_of(self.graph.context, address)
        return None if objects is None else frozenset(each.name for each in objects)

    def _remote_buffers(self, transfer: Transfer) -> frozenset[str] | None:
        """A tensor descriptor has its address in two words, so there it is any pointer that they involve."""
        if not transfer.tile:
            return None if transfer.hidden else self._buffers(transfer.remote()[0])
        variables = self._variables

        def sources(variable: Symbol) -> list[Symbol]:
            terms = [value for _, _, value in variables.moves(variable)]
            terms += (define.term for _, define in variables.definitions(variable))
            return [inner for term in terms for inner in symbols(term)]

        found = reached(
            (each for word in transfer.remote()[_ADDRESS_WORDS] for each in symbols(word)), sources
        )
        if any(
            define.source not in ("term", "lanes")
            for variable in found
            for _, define in variables.definitions(variable)
        ):
            return None
        return frozenset(each.name for each in found if each.role == "pointer") or None

    def _is_opaque(self, site: Site) -> bool:
        """Whether it is a call without a body, or an op that is not modelled and may touch memory."""
        name = site.name
        if name in CALLS:
            return site.op not in self._inlined
        if not name or name in EFFECTS or name in CONTROL or not may_act(name):
            return False
        if not site.op.results or _TOUCHES_MEMORY.search(name):
            return True
        return any(each.element.kind == "pointer" or each.kind == "memref" for each in site.form.inputs)

    def _uses(self, site: Site) -> Iterator[GlobalUse]:
        if self._is_opaque(site) or global_fence_scope(site) not in ("", "workgroup"):
            yield ANYTHING
        for effect in self.graph.effects.get(site, ()):
            if isinstance(effect, Transfer):
                yield GlobalUse(not effect.writes, self._remote_buffers(effect), is_transfer=True)
            elif isinstance(effect, Unknown):
                yield ANYTHING
            elif isinstance(effect, GlobalAccess):
                synchronizes = site in self._polls or _SYNCHRONIZES.search(site.name) or is_ordered(site)
                if synchronizes or effect.base is None:
                    yield ANYTHING
                else:
                    yield GlobalUse(effect.writes, self._buffers(effect.base()))

    def walk(
        self,
        starts: Iterable[Site],
        state: _State,
        step: Callable[[Site, _State], _State | None],
        *,
        backward: bool = False,
    ) -> Iterator[tuple[Site | None, _State]]:
        """Each site that a path from `starts` meets, with the state ahead of it. None is the function's end.

        `step` gives the state past a site, or None to end the path.
        """
        pending: list[tuple[Block, int | None, _State]] = [(*self._places[site], state) for site in starts]
        entered, seen = set[tuple[Block, _State]](), set[tuple[Site, _State]]()
        while pending:
            node, index, now = pending.pop()
            if backward:
                sites, following = node.sites[:index][::-1], self.structure.predecessors[node]
            else:
                sites = node.sites if index is None else node.sites[index + 1 :]
                following = [edge.target for edge in node.edges]
            for site in sites:
                if (site, now) in seen:
                    break
                seen.add((site, now))
                yield site, now
                if (later := step(site, now)) is None:
                    break
                now = later
            else:
                if not following:
                    yield None, now
                pending += ((each, None, now) for each in following if (each, now) not in entered)
                entered.update((each, now) for each in following)
