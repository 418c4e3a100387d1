"""`llvm`: pointers, aggregates, accesses, fences and inline assembly. Its arithmetic is in `arith.py`."""

from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import decoder_of, spelled
from asynclint.frontends.mlir.syntax.attributes import integer, integers, string, words
from asynclint.frontends.mlir.syntax.form import Form, entries_of
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.instruction import Details, Operand

ORDERINGS = {"acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}  # as the generic form numbers them
_DYNAMIC_INDEX = -(2**31)
_BOTH_SPACES = frozenset({"local", "global"})

ADDRESSES = spelled("addressof", "llvm.mlir.addressof func.constant")
spelled("assume", "cf.assert")
for _name in ("alloca", "addrspacecast", "freeze", "ptrtoint", "inttoptr"):
    spelled(_name, f"llvm.{_name}")
for _name in ("malloc", "free"):
    spelled(_name, _name)


def operands_from(op: MlirInstruction, first: int) -> list[Operand]:
    return [Operand(n) for n in range(first, len(op.names))]


@decoder_of(spelled("getelementptr", "llvm.getelementptr"))
def _element_pointer(op: MlirInstruction) -> Details:
    form = op.form
    if op.op.generic:
        indices = form.mixed("rawConstantIndices", operands_from(op, 1), _DYNAMIC_INDEX)
        return op.stated(indices=indices, element=read_type(form.attributes.get("elem_type", ())))
    if len(form.outputs) != 2 or not form.brackets():
        raise op.error("needs indices, a pointer type and an element type")
    return op.stated(indices=entries_of(form.brackets()[0]), element=form.outputs[1])


@decoder_of(spelled("extractvalue", "llvm.extractvalue"))
@decoder_of(spelled("insertvalue", "llvm.insertvalue"))
def _member(op: MlirInstruction) -> Details:
    return op.stated(position=integers(op.form.attributes.get("position", op.form.head)))


@decoder_of(spelled("shufflevector", "llvm.shufflevector vector.shuffle"))
def _shuffle(op: MlirInstruction) -> Details:
    form = op.form
    mask = integers(form.attributes.get("mask", form.head))
    type_ = form.result if form.outputs else form.result._replace(shape=(len(mask), *form.result.shape[1:]))
    return op.stated(mask=mask)._replace(type=type_)


def _scope(form: Form) -> str:
    return string(form.attributes.get("syncscope") or sum(form.clause("syncscope"), ())) or "system"


def _ordering(form: Form) -> str:
    """Empty for one that orders no other access."""
    number = integer(form.attributes.get("ordering"))
    return next((name for name, each in ORDERINGS.items() if name in form.keywords or each == number), "")


@decoder_of(" ".join(spelled(name, f"llvm.{name}") for name in ("load", "store", "atomicrmw", "cmpxchg")))
def _access(op: MlirInstruction) -> Details:
    form = op.form
    volatile = not form.keywords.isdisjoint(("volatile", "volatile_"))
    if "atomic" not in form.keywords and not form.number("ordering"):
        return op.stated(volatile=volatile)
    return op.stated(volatile=volatile, atomic=True, scope=_scope(form), ordering=_ordering(form))


@decoder_of(spelled("fence", "llvm.fence"))
def _fence(op: MlirInstruction) -> Details:
    form = op.form
    return op.stated(
        scope=_scope(form),
        ordering=_ordering(form) or "seq_cst",
        spaces=_BOTH_SPACES.intersection(words(form.attributes.get("llvm.mmra"))) or _BOTH_SPACES,
    )


@decoder_of(spelled("asm", "llvm.inline_asm"))
def _inline_assembly(op: MlirInstruction) -> Details:
    form, keyword = op.form, "has_side_effects"
    texts = form.strings or [string(form.attributes.get(key)) or "" for key in ("asm_string", "constraints")]
    if len(texts) != 2:
        raise op.error("needs its text and its constraints")
    return op.stated(
        text=texts[0], constraints=texts[1], sideeffect=keyword in form.keywords, sideeffect_keyword=keyword
    )
