"""Writes marks, waits and barriers in LLVM IR. None has a result, so numbered values keep their numbers."""

import re
from collections.abc import Iterable

from asynclint.frontends.inline_waits import recount_inline, replacing
from asynclint.frontends.kernel_ops import Queue
from asynclint.frontends.llvm.module import LlvmModule, statement
from asynclint.frontends.llvm.syntax.lexical import STRING, without_comments
from asynclint.frontends.spelling import SPLIT_NAMES, Respelling, Speller
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch

_COUNT = re.compile(r"\(\s*i\d+\s+(?:[a-z]+\s+)*(-?\d+|[us]0x[0-9a-fA-F]+)")
_LOCATION = re.compile(rf"({STRING})|\s*,\s*!dbg\s*!\d+")
_LOCAL = re.compile(rf"{STRING}|(%)")
_NEW_CALL = re.compile(r"call void @(llvm\.[\w.]+)\((i\d+|)")


def _call(intrinsic: str, argument: str = "") -> list[str]:
    return [f"call void @llvm.amdgcn.{intrinsic}({argument})"]


class LlvmSpeller(Speller):
    without_comments = staticmethod(without_comments)

    def without_location(self, statement: str) -> str:
        return _LOCATION.sub(r"\1", statement)

    def is_portable(self, op: Operation) -> bool:
        return not op.results and not any(_LOCAL.findall(statement(op).text))

    def is_return(self, op: Operation) -> bool:
        return op.name == "ret"

    def new_mark(self) -> list[str]:
        return _call("asyncmark")

    def new_wait(self, queue: Queue, count: int) -> list[str]:
        if queue is None:
            return _call("wait.asyncmark", f"i16 {count}")
        if "packed-waitcnt" in self.chip.features:
            return _call("s.waitcnt", f"i32 {self.packed(queue, count)}")
        return _call(f"s.wait.{SPLIT_NAMES[queue]}", f"i16 {count}")

    def new_barrier(self) -> list[str]:
        return _call("s.barrier")

    def draining_barrier(self) -> list[str]:
        fence = 'fence syncscope("workgroup")'
        return [f"{fence} release", *self.bare_barrier(), f"{fence} acquire"]

    def recount(self, op: Operation, queue: Queue, count: int, tag: str, *, is_copy: bool) -> Respelling:
        if op.name == "asm":
            return recount_inline(self, op, queue, count)
        if op.name.endswith("waitcnt") and queue is not None:
            count = self.packed(queue, count, op)
        match = _COUNT.search(self.code, op.start, op.end)
        return Respelling([replacing(match, str(count))] if match else [])

    def declarations(self, patches: Iterable[Patch]) -> list[Patch]:
        """Declares the new intrinsics. Every fix does it at one place, so two that would clash overlap."""
        assert isinstance(self.module, LlvmModule)
        symbols = self.module.entities.symbols
        called = dict(call for patch in patches for call in _NEW_CALL.findall(patch.text))
        missing = [f"declare void @{name}({type_})" for name, type_ in called.items() if name not in symbols]
        if not missing:
            return []
        if declared := [op for op in symbols.values() if op.name == "declare"]:
            return [self.lines.after(declared[-1], missing)]
        return [self.lines.before(next(iter(self.module.functions())), missing)]


SPELLER = LlvmSpeller
