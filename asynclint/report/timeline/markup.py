"""Builds HTML and SVG. A plain string is always text, so nothing in a checked file can become markup."""

from collections.abc import Iterable
from html import escape

from asynclint.report.wording import printable


class Markup(str):
    """Text that is safe as it stands."""

    __slots__ = ()


def _safe(text: str) -> str:
    return text if isinstance(text, Markup) else escape("\n".join(map(printable, text.split("\n"))))


def join(parts: Iterable[str]) -> Markup:
    return Markup("".join(map(_safe, parts)))


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """Builds an element. An attribute's name may end in `_`, as `class_` must."""
    listed = "".join(
        f' {key.rstrip("_")}="{_safe(value) if isinstance(value, str) else round(value, 1)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{join(children)}</{name}>")
