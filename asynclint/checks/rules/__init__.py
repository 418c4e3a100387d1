"""Every rule. Each family's module declares its own, and the sets here are derived from those.

`explain` and cached runs import this, so no declaration imports the analysis.
"""

from types import ModuleType

from asynclint.checks.rules import execution, inputs, legality, ordering, synchronization
from asynclint.checks.rules.declaration import Rule


def declared_in(*families: ModuleType) -> list[Rule]:
    return [value for family in families for value in vars(family).values() if isinstance(value, Rule)]


RULES = {
    rule.id: rule for rule in sorted(declared_in(execution, inputs, legality, ordering, synchronization))
}

FIXABLE_RULES = frozenset(id for id, rule in RULES.items() if rule.is_fixable)
OPT_IN_RULES = frozenset(id for id, rule in RULES.items() if rule.is_opt_in)
UNCHECKED_RULES = frozenset(id for id, rule in RULES.items() if rule.is_unchecked)
INCONCLUSIVE_RULES = UNCHECKED_RULES | {id for id, rule in RULES.items() if rule.is_inconclusive}
