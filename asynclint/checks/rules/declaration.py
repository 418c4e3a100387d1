"""The record that declares a rule. Its page in `rules/` documents it."""

import os
from functools import cache
from typing import NamedTuple

import asynclint
from asynclint.checks.finding import Level


class Rule(NamedTuple):
    id: str
    level: Level  # the default; a finding may have another
    message: str = "{reason}"  # a template for `str.format`; the default is for a rule with many causes
    remedy: str = ""  # the advice, where it does not depend on the cause
    doubt: str = ""  # the message for a hazard of one op that is neither excluded nor confirmed
    is_fixable: bool = False
    is_opt_in: bool = False  # it runs only when it is selected
    is_inconclusive: bool = False  # a fault of any other rule may hide behind it
    is_unchecked: bool = False  # it says that the text was not checked at all

    @property
    def markdown(self) -> str:
        """The whole page."""
        return _read_page(self.id)

    @property
    def summary(self) -> str:
        """The sentence that follows the page's title. It is free of markup."""
        return " ".join(self.markdown.split("\n\n", 2)[1].split())


@cache
def _read_page(id: str) -> str:
    # A wheel has the pages inside the package; a checkout has them beside it.
    package = asynclint.__path__[0]
    shipped = os.path.join(package, "rule_pages")
    folder = shipped if os.path.isdir(shipped) else os.path.join(os.path.dirname(package), "rules")
    with open(os.path.join(folder, f"{id}.md"), encoding="utf-8") as page:
        return page.read()
