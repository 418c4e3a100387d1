"""The rules, read from their Markdown pages. `explain` imports this, so its imports stay light."""

import os
from functools import cache
from typing import NamedTuple, cast

from asynclint.checks.finding import Level

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class Rule(NamedTuple):
    id: str
    level: Level  # the default; a finding may have another
    summary: str  # one sentence, free of markup
    markdown: str  # the whole page


@cache
def _folder() -> str:
    """A wheel has the pages inside the package; a checkout has them beside it."""
    shipped = os.path.join(_PACKAGE, "rule_pages")
    return shipped if os.path.isdir(shipped) else os.path.join(os.path.dirname(_PACKAGE), "rules")


@cache
def rule_ids() -> tuple[str, ...]:
    """Every rule's id, sorted. Reads no page."""
    return tuple(sorted(name.removesuffix(".md") for name in os.listdir(_folder()) if name.endswith(".md")))


@cache
def rule(id: str) -> Rule:
    """Raises KeyError for an unknown id. A page opens with its title, summary and `Level: ...`."""
    if id not in rule_ids():
        raise KeyError(id)
    with open(os.path.join(_folder(), f"{id}.md"), encoding="utf-8") as page:
        markdown = page.read()
    _title, summary, level, _rest = markdown.split("\n\n", 3)
    return Rule(id, cast(Level, level.removeprefix("Level: ")), " ".join(summary.split()), markdown)


def all_rules() -> tuple[Rule, ...]:
    return tuple(map(rule, rule_ids()))
