"""Reads the few metadata nodes that something asks for."""

import posixpath
import re
from collections.abc import Mapping

from asynclint.frontends.llvm.syntax.lexical import STRING, unquote
from asynclint.ir.effects import Scopes
from asynclint.source.errors import InputError
from asynclint.source.text import Origin

_MAX_INLINING = 200  # levels that a location shows
_ALL_SPACES = frozenset(("local", "global"))
_FIRST_ATTACHMENT = re.compile(rf"{STRING}|(,\s*![A-Za-z_])")
_ATTACHMENT = re.compile(rf"{STRING}|!([A-Za-z_][-\w.]*+)\s*+(!\d++|!\w*+[({{][^(){{}}]*+[)}}])")
_REFERENCE = re.compile(rf"{STRING}|(!\d+)")
_FIELD = re.compile(rf"(\w++)\s*:\s*({STRING}|!?\w+)|{STRING}")
_INTEGER = re.compile(r"\bi\d+\s+(-?\d{1,40})\b")
_OLD_CODE_OBJECT = re.compile(r'code_object_version"\s*,\s*i32\s+[1-4]00\b')
_SPACE_TAG = re.compile(r'!\s*"amdgpu(?:-synchronize)?-as"\s*,\s*!\s*"(\w+)"')


def split_attachments(text: str) -> tuple[str, str]:
    """An instruction's text up to its metadata, and from there on."""
    if "!" in text:
        for match in _FIRST_ATTACHMENT.finditer(text):
            if match[1]:
                return text[: match.start()], text[match.start() :]
    return text, ""


def attachments(text: str) -> dict[str, str]:
    """The node of each kind: a reference such as `!7`, or the node itself."""
    return {kind: node for kind, node in _ATTACHMENT.findall(text) if kind}


class Metadata:
    """What decides a verdict raises `InputError` if its node is missing. Locations do without."""

    def __init__(self, nodes: Mapping[str, str]) -> None:
        self._nodes = nodes

    def text(self, node: str) -> str:
        if not node[1:].isdigit():
            return node
        if node[1:] not in self._nodes:
            raise InputError(f"`{node}` is not defined")
        return self._nodes[node[1:]]

    def references(self, node: str) -> list[str]:
        return [each for each in _REFERENCE.findall(self.text(node)) if each]

    def named(self, name: str) -> list[str]:
        """The texts of the nodes that a name such as `llvm.ident` lists."""
        return [self._nodes.get(each[1:], "") for each in self.references(self._nodes.get(name, ""))]

    def has_old_code_object(self) -> bool:
        """Whether the module's flags ask for a code object before version 5."""
        return any(map(_OLD_CODE_OBJECT.search, self.named("llvm.module.flags")))

    def integers(self, node: str) -> list[int]:
        return [int(each) for each in _INTEGER.findall(self.text(node))]

    def scopes(self, attached: Mapping[str, str]) -> Scopes:
        inside, apart = (
            frozenset(self.references(attached.get(kind, ""))) for kind in ("alias.scope", "noalias")
        )
        return Scopes(inside, apart, "tbaa" in attached)

    def fenced_spaces(self, attached: Mapping[str, str]) -> frozenset[str]:
        """The kinds of memory that a fence covers. Its `!mmra` is one tag, or a list of them."""
        node = attached.get("mmra", "")
        texts = map(self.text, (node, *self.references(node)))
        return _ALL_SPACES.intersection(_SPACE_TAG.findall(" ".join(texts))) or _ALL_SPACES

    def fields(self, node: str) -> dict[str, str]:
        """Those of a debug node, such as `line`."""
        text = self._nodes.get(node[1:], "") if node[1:].isdigit() else node
        return {key: value for key, value in reversed(_FIELD.findall(text)) if key}

    def _path(self, scope: dict[str, str]) -> str:
        file = self.fields(scope.get("file", ""))
        name, directory = (unquote(file.get(key, "")) for key in ("filename", "directory"))
        is_absolute = re.match(r"[A-Za-z]:[\\/]", name)  # on Windows; `join` knows the other kind
        return name if not name or directory == "." or is_absolute else posixpath.join(directory, name)

    def origins(self, node: str) -> tuple[Origin, ...]:
        """The source positions of a `!dbg` node, the innermost call first."""
        found = []
        for _ in range(_MAX_INLINING):
            if not (place := self.fields(node)):
                break
            path = self._path(place if "file" in place else self.fields(place.get("scope", "")))
            line, column = (_number(place.get(key, "")) for key in ("line", "column"))
            if path and line:
                found.append(Origin(path, line, column))
            node = place.get("inlinedAt", "")
        return tuple(dict.fromkeys(found))


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0
