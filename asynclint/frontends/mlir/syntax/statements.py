"""Tier one: finds where statements, blocks and regions start and end.

Newlines mean nothing in MLIR, so a statement ends where the next one visibly starts.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from asynclint.frontends.mlir.syntax.brackets import (
    MAX_NESTING,
    NAME,
    STEM,
    STRING,
    WORD,
    blank,
    group_end,
    shallow_group,
    without_comments,
)
from asynclint.frontends.mlir.syntax.grammar import parse
from asynclint.frontends.mlir.syntax.tree import Statement, Token, Tree
from asynclint.source.errors import InputError
from asynclint.source.operations import WrittenBlock

_MAX_ERRORS = 20
_DOTTED = rf"(?=[A-Za-z_]){STEM}\.{WORD}"
_OP_NAME = rf'{_DOTTED}|"{_DOTTED}"(?=\s*+\()|(?:return|call|call_indirect|module)(?![\w$.])'
_AFTER_RESULTS = rf"\s*+=\s*+(?={_OP_NAME}|constant\b|unrealized_conversion_cast\b)"
_NAMES = rf"%{NAME}(?:\s*+:\s*+\d++)?(?:\s*+,\s*+%{NAME}(?:\s*+:\s*+\d++)?)*+"
# A lone dotted name in braces is a dictionary if a type follows it.
_REGION = (
    rf"\{{(?!(?:\s*+{_DOTTED})?\s*+\}}\s*+:)\s*+"
    rf"(?:[}}^]|\Z|[#!]{NAME}\s*+=|{_NAMES}\s*+=|(?>{_OP_NAME})(?!\s*+[=,]))"
)
# `re` passes over a branch at once if it starts with a character or a class that does not match.
_BODY = "|".join(
    (
        r"[\s,=*+?|][\s,=*+?|]*+(?:(?<==)>)?",
        rf"%(?>{_NAMES[1:]})(?!{_AFTER_RESULTS})",
        rf":\s*+(?:[#!]{NAME})?",
        rf"(?:attributes\s*+|(?!(?:\(\s*+)?{_REGION})){shallow_group(5)}",
        rf"to\s*+\^{NAME}|unwind\s*+\^{NAME}",
        rf"(?!{_OP_NAME})(?:{WORD}|{STRING})",
        rf"[#!]{NAME}(?!\s*+=)",
        rf"@(?:{NAME}|{STRING})",
        r"->?",
        # A successor, unlike a label, has neither a colon nor typed arguments followed by one.
        rf"\^{NAME}(?!\s*+[:(])",
    )
)
_TEXT = re.compile(rf"(?:{_BODY})*+")
_STATEMENT = re.compile(
    rf"(?:({_NAMES})\s*+=\s*+)?((?(1)(?:{_OP_NAME}|\w++)|(?:{_OP_NAME})))"
    rf"((?:(?<=call_intrinsic)\s*+{STRING})?{_TEXT.pattern})"
)
_INTERRUPTIONS = frozenset("^([{<")  # where the text may go on, though `_TEXT` has stopped
_OPEN = re.compile(rf"(\(\s*+)?(?={_REGION})\{{\s*+")
_NEXT_REGION = re.compile(r"\s*+(?:(,\s*+\{\s*+)|\))")
_LABEL = re.compile(rf"(\^{NAME})\s*+")
_COLON = re.compile(r"\s*+:\s*+")
_ALIAS = re.compile(rf"([#!]{NAME})\s*+=")
# From the dot on, since `re` finds a fixed first character far faster.
_TRANSFER_NAME = re.compile(
    r"\.(?:(?<=amdgpu\.)(?<![@%\w.]amdgpu\.)|(?<=rocdl\.)(?<![@%\w.]rocdl\.))"
    r'[\w.]*?(?:to|from|load|async)[._]lds[\w.]*+("\s*+[(<\[{%:])?'
)
_INNER_OP = re.compile(rf'\n[ \t]*+(?:{_NAMES} *= *)?(?:{_DOTTED} ++%|"{_DOTTED}"\(%)')
_FUNCTION = re.compile(r'(?<![!#\w.])(?:\w+\.func\s[^@"{}]{0,80}@|"\w+\.func"\s*\()')
_CONTAINER = re.compile(
    rf"{_FUNCTION.pattern}|(?<![\w.])(?:\w+\.)?(?:module\b|mlir\.global\b)|\n[#!]{NAME} *="
)

# A module whose only function was left out, and with it the module's own end.
_EMPTIED = re.compile(rf"\{{\s*+(?:\Z|[#!]{NAME}\s*+=)")


class _Lexer:
    def __init__(self, text: str, lenient: bool) -> None:
        self.text = text
        self.lenient = lenient  # after an error, regions may have lost their ends
        self.ops: list[Statement] = []
        self.by_name: dict[str, list[Statement]] = defaultdict(list)
        self.aliases: dict[str, str] = {}

    def _label_end(self, start: int) -> tuple[str, str, int] | None:
        label = _LABEL.match(self.text, start)
        if label is None:
            return None
        end = group_end(self.text, label.end()) if self.text.startswith("(", label.end()) else label.end()
        colon = _COLON.match(self.text, end)
        return (label[1], self.text[label.end() : end], colon.end()) if colon else None

    def _text_end(self, at: int) -> int:
        """Where the text of the current statement ends, or a region interrupts it."""
        text = self.text
        while True:
            match = _TEXT.match(text, at)
            assert match is not None
            at = match.end()
            sign = text[at : at + 1]
            if sign == "^" and (label := _LABEL.match(text, at)) and self._label_end(at) is None:
                at = label.end()
            elif sign and sign in "([{<" and not _OPEN.match(text, at):
                at = group_end(text, at)
            else:
                return at

    def _run(self, at: int) -> tuple[list[Statement], int]:
        """The ops from here on, up to the next region or label, and where they end."""
        text, ops, statement_at = self.text, self.ops, _STATEMENT.match
        first = len(ops)
        while statement := statement_at(text, at):
            results, name, body = statement.groups("")
            start, at = statement.span()
            body_start = at - len(body)
            if text[at : at + 1] in _INTERRUPTIONS:
                at = self._text_end(at)
                body = text[body_start:at]
            body = body.rstrip()
            op = Statement(results, name, body, start, body_start + len(body))
            ops.append(op)
            self.by_name[op.name].append(op)
        return ops[first:], at

    def tokens(self) -> Iterator[Token]:
        text = self.text
        regions: list[tuple[bool, Statement, int]] = []  # generic form, owner, offset
        owner: Statement | None = None
        early = None  # a function's `}` that is indented as an inner region's would be
        at = len(text) - len(text.lstrip())
        while at < len(text):
            run, at = self._run(at)
            if run:
                owner = run.pop() if _OPEN.match(text, at) else None
                if run:
                    yield Token("OPS", run, run[0].start)
                if owner:
                    yield Token("OWNER", owner, owner.start)
            elif owner is not None and (opening := _OPEN.match(text, at)):
                self._check_nesting(owner, regions)
                regions.append((opening[1] is not None, owner, at))
                yield Token("_OPEN", None, at)
                at, owner = opening.end(), None
            elif text[at] == "}" and regions:
                generic, owner, opened = regions.pop()
                if (
                    early is None
                    and owner.is_function
                    and _indent(text, at) > _indent(text, owner.start) >= 0
                ):
                    early = at
                yield Token("_CLOSE", None, at)
                at += 1
                if generic:
                    if not (after := _NEXT_REGION.match(text, at)):
                        raise InputError("expected `)` after this region", at - 1)
                    at = after.end()
                    if after[1]:
                        regions.append((True, owner, opened))
                        yield from (Token("TAIL", ""), Token("_OPEN", None, at))
                        continue
                end = self._text_end(at)
                yield Token("TAIL", text[at:end].strip())
                at = end
            elif label := self._label_end(at):
                yield Token("LABEL", WrittenBlock(label[0], label[1], [], at), at)
                at = label[2]
            elif (alias := _ALIAS.match(text, at)) and (not regions or self.lenient):
                end = self._text_end(alias.end())
                self.aliases[alias[1]] = text[alias.end() : end].strip()
                if not regions:
                    yield Token("ALIAS", None, at)
                at, owner = end, None
            elif text[at] == "}" and self.lenient:
                at, owner = self._text_end(at + 1), None
            elif alias and regions:
                break
            elif text[at] == "}" and early is not None:
                raise InputError("this `}` ends its function too early", early)
            else:
                raise InputError(_surprise(text, at), at)
        if regions and not self.lenient:
            raise InputError("this `{` is not closed", _unclosed(text, regions))
        for _ in regions:
            yield from (Token("_CLOSE"), Token("TAIL", ""))

    @staticmethod
    def _check_nesting(owner: Statement, regions: list[tuple[bool, Statement, int]]) -> None:
        if len(regions) >= MAX_NESTING:
            raise InputError(f"regions are nested more than {MAX_NESTING} deep", owner.start)
        if owner.is_function:
            for _, outer, opened in regions:
                if outer.is_function:
                    raise InputError("this `{` is not closed before the next function", opened)


def _indent(text: str, at: int) -> int:
    """-1 for what is not the first thing on its line."""
    before = text[max(at - 200, 0) : at].rpartition("\n")[2]
    return -1 if before.strip() else len(before)


def _surprise(text: str, at: int) -> str:
    if text[at] == '"' and not re.compile(STRING).match(text, at):
        return "this string is not closed"
    if text[at] in ")]}>":
        return f"this `{text[at]}` closes nothing"
    return f"expected an operation, found {text[at : at + 30].split(maxsplit=1)[0]!r}"


def _unclosed(text: str, regions: list[tuple[bool, Statement, int]]) -> int:
    """The likely culprit: an outer region is left open when an inner one lacks its end."""
    opened = regions[-1][2]
    functions = [match.start() for match in _FUNCTION.finditer(text, opened)]
    return opened if not functions else max(opened, text.find("{\n", functions[-1]))


def _check_transfers_seen(text: str, ops: list[Statement]) -> None:
    """An op swallowed by a bracket would otherwise pass in silence."""
    for op in [op for op in ops if op.tails or "\n" in op.text]:
        if _INNER_OP.search("".join((op.text, *op.tails))):
            raise InputError("this statement runs on over another op; check its brackets", op.start)
    starts = [op.start for op in ops]
    quoted = 0  # the last name that stood in a string
    for match in _TRANSFER_NAME.finditer(text):
        index = bisect_right(starts, match.start()) - 1
        if index >= 0 and match.start() < ops[index].end - len(ops[index].text):
            continue
        since = max(text.rfind("\n", quoted, match.start()), starts[index] if index >= 0 else 0, quoted)
        quotes = text.count('"', since, match.start()) + (since == quoted > 0)
        quoted = match.start()
        if match[1] or quotes % 2 == 0:
            where = starts[index] if index >= 0 else match.start()
            raise InputError("this statement runs on over a transfer op; check its brackets", where)


def _check_brackets(text: str, ops: list[Statement]) -> None:
    """The quick pattern lets any bracket close any other, so look closely if the counts differ."""
    if any(text.count(pair[0]) != text.count(pair[1]) for pair in ("()", "[]", "{}")):
        for op in ops:
            at = op.end - len(op.text)
            while opener := re.compile(rf"{STRING}|([(\[{{<])").search(text, at, op.end):
                at = group_end(text, opener.start()) if opener[1] else opener.end()


def _parse(text: str, lenient: bool) -> Tree:
    lexer = _Lexer(text, lenient)
    try:
        top = parse(lexer.tokens(), "chunk")
    finally:
        _check_brackets(text, lexer.ops)
    _check_transfers_seen(text, lexer.ops)
    return Tree(top, lexer.ops, lexer.aliases, lexer.by_name)


def parse_module(text: str) -> tuple[Tree, list[InputError]]:
    """Parses a chunk. A function with an error is left out, and the others are kept."""
    text = without_comments(text)
    errors: list[InputError] = []
    while len(errors) < _MAX_ERRORS:
        try:
            return _parse(text, lenient=bool(errors)), errors
        except InputError as error:
            error.offset = max(error.offset, 0)
            if not (errors and _EMPTIED.match(text, error.offset)):
                errors.append(error)
            bounds = [0, *(match.start() for match in _CONTAINER.finditer(text)), len(text)]
            index = min(bisect_right(bounds, error.offset), len(bounds) - 1)
            start, end = bounds[index - 1], bounds[index]
            if not _FUNCTION.match(text, start):
                # Outside a function the damage may be to an alias or a target that all depend on.
                if any(_FUNCTION.match(text, bound) for bound in bounds[index:]):
                    break
                start = error.offset
            text = text[:start] + blank(text[start:end]) + text[end:]
            # A module that has lost its only function and its end is no second error.
            if (rest := text.rstrip()).endswith("{"):
                text += "})" if rest.endswith("({") else "}"
    return Tree([], [], {}, {}), errors
