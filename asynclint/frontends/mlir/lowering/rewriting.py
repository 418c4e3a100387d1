"""Replaces the `amdgpu` transfer ops of a module by their `rocdl` form."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from asynclint.frontends.mlir.instruction import MlirInstruction, Scope
from asynclint.frontends.mlir.lowering.builder import CAST, Builder, Values
from asynclint.frontends.mlir.lowering.editing import Definition, Editor
from asynclint.frontends.mlir.lowering.patterns import GROUP_TYPES, PATTERNS
from asynclint.frontends.mlir.module import MlirModule
from asynclint.frontends.mlir.registry import OpSite
from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from asynclint.frontends.mlir.syntax.form import full_text, plain_name, ssa_names
from asynclint.semantics.context import Context
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation, owner_of

_SYNCHRONIZES = re.compile(r"(?:amdgpu|rocdl|gpu|llvm)\.(?!sched)[\w.]*(?:barrier|wait|mark|fence)")
_THREADS = re.compile(r"thread_id|workitem|[._]id$|[._]dim|forall|launch|subgroup|call")


def may_need_lowering(text: str) -> bool:
    """False only if a text needs no parse."""
    return may_hold_transfers(text) or any(name in text for name in PATTERNS)


def synchronizes(op: Operation) -> bool:
    """Whether an op is a barrier, a wait, a mark or a fence, before a lowering or after it."""
    return bool(_SYNCHRONIZES.match(op.name))


def may_see_threads(name: str) -> bool:
    """Whether ops of this name may depend on the workgroup's size."""
    return bool(_THREADS.search(name))


class Rewriter:
    def __init__(self, chunk: Chunk) -> None:
        self.module = MlirModule(chunk)
        self.ops = {op: owner_of(op) for op in self.module.tree.named(PATTERNS.get)}  # each with its function

    def _still_used(self, editor: Editor) -> set[Definition]:
        """The bases and descriptors that ops take which stay as they are."""
        names = {op.results for op in self.ops} - {""}
        found = set()
        for op in self.module.tree.ops if names else ():
            for name in ssa_names(full_text(op)) if op not in self.ops and owner_of(op) else ():
                if plain_name(name) in names:
                    with suppress(InputError):  # the op declares the name itself
                        found.add(editor.definition(name, op))
        return found

    def rewrite(
        self,
        contexts: Mapping[Operation | None, Context],
        refuse: Callable[[InputError | GaveUp, Operation], None],
    ) -> str:
        """The lowered text. `contexts` has each function's; `refuse` gets the ops that cannot be lowered."""
        editor = Editor(self.module)
        values, used = Values(editor), self._still_used(editor)
        for op, function in self.ops.items():
            try:
                # Only the op's text is read, so it needs no operands.
                site = OpSite(contexts[function], MlirInstruction(op, Scope(self.module.decoder)))
                build = Builder(values, site)
                if results := PATTERNS[op.name](build):
                    own = editor.result_of(op)
                    # A use that stands earlier in the text has made a cast of it already.
                    if own in used or values.lowered.setdefault(own, results) is not results:
                        types, type_ = ", ".join(GROUP_TYPES[: len(results)]), build.spelled(site.form.result)
                        build.lines.append(f"{op.results} = {CAST} {', '.join(results)} : {types} to {type_}")
                        values.lowered.setdefault(own, results)
                editor.replace(op, build.lines)
            except (InputError, GaveUp) as error:
                refuse(error, op)
        return editor.result()
