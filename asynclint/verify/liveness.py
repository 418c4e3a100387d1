"""Finds the LDS loads whose values nothing uses, which a lowering may delete."""

from asynclint.cfg.graph import Block, Graph, Parameter
from asynclint.frontends.mlir.syntax.form import full_text, ssa_names
from asynclint.ir.effects import Access, GlobalAccess
from asynclint.semantics.catalogue import may_act
from asynclint.semantics.llvm import is_ordered
from asynclint.semantics.site import CONTROL, Site, evaluate, result_names
from asynclint.symbolic.closure import reached

_SELECTS = ("arith.select", "llvm.select")


def _successors(node: Block) -> list[Block]:
    known = node.condition.as_term() if node.condition else None
    return [edge.target for edge in ([node.edges[not known]] if isinstance(known, int) else node.edges)]


def _only_loads(graph: Graph, site: Site) -> bool:
    effects = graph.effects.get(site, ())
    return (
        bool(effects)
        and all(isinstance(each, Access | GlobalAccess) and not each.writes for each in effects)
        and not is_ordered(site)
    )


def _inputs(site: Site) -> list[Site]:
    if isinstance(site, Parameter):
        return site.incoming
    operands = site.visible_operands()
    if site.name in _SELECTS and len(operands) == 3 and isinstance(known := evaluate(operands[0]), int):
        return [operands[1 if known else 2]]
    return operands


def dead_loads(graph: Graph) -> set[Site]:
    ends = [block.ops[-1] for block in graph.function.regions[0] if block.ops]
    returned = {
        name for op in ends if "return" in op.name and op.name in CONTROL for name in ssa_names(full_text(op))
    }
    loads: set[Site] = set()
    pending: list[Site] = []
    for node in filter(reached(graph.nodes[:1], _successors).__contains__, graph.nodes):
        pending += [node.condition] if node.condition else []
        pending += [p for edge in node.edges for p, _ in edge.arguments if p.label in returned]
        for site in node.sites:
            if not returned.isdisjoint(result_names(site.op)):
                pending.append(site)
            elif site.name and site.op.results and _only_loads(graph, site):
                loads.add(site)
            elif site.name and may_act(site.name):
                pending.append(site)
    return loads - reached(pending, _inputs)
