"""Arithmetic, which `arith`, `index`, `math` and `llvm` spell differently."""

from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import decoder_of, spelled
from asynclint.frontends.mlir.syntax.attributes import integer, integers, words
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Angle, Part, String
from asynclint.ir.instruction import Details
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS
from asynclint.semantics.integer import PREDICATES
from asynclint.source.errors import InputError

CONSTANTS = spelled(
    "constant", "arith.constant constant llvm.mlir.constant index.constant index.bool.constant"
)
_SPELLINGS = {
    "add": "arith.addi index.add llvm.add",
    "sub": "arith.subi index.sub llvm.sub",
    "mul": "arith.muli index.mul llvm.mul",
    "sdiv": "arith.divsi index.divs llvm.sdiv",
    "udiv": "arith.divui index.divu llvm.udiv",
    "srem": "arith.remsi index.rems llvm.srem",
    "urem": "arith.remui index.remu llvm.urem",
    "floordiv": "arith.floordivsi index.floordivs",
    "sceildiv": "arith.ceildivsi index.ceildivs",
    "uceildiv": "arith.ceildivui index.ceildivu",
    "and": "arith.andi index.and llvm.and",
    "xor": "arith.xori index.xor llvm.xor",
    "lshr": "arith.shrui index.shru llvm.lshr",
    "ashr": "arith.shrsi index.shrs llvm.ashr",
    "smin": "arith.minsi index.mins",
    "smax": "arith.maxsi index.maxs",
    "umin": "arith.minui index.minu",
    "umax": "arith.maxui index.maxu",
    "select": "arith.select llvm.select",
    "sext": "arith.extsi arith.index_cast index.casts llvm.sext",
    "zext": "arith.extui arith.index_castui index.castu llvm.zext",
    "trunc": "arith.trunci llvm.trunc",
    "bitcast": "arith.bitcast llvm.bitcast vector.bitcast",
    "undef": "llvm.mlir.undef llvm.mlir.poison ub.poison",
    "zero": "llvm.mlir.zero llvm.mlir.null",
    "fpext": "arith.extf llvm.fpext",
    "fptrunc": "arith.truncf llvm.fptrunc",
    "abs": "math.absi",
    "fabs": "math.absf",
    **{name: f"math.{name}" for name in ("cttz", "ctlz", "ctpop")},
    **{f"f{name}": f"arith.{name}f llvm.f{name}" for name in ("add", "sub", "mul", "div", "rem", "neg")},
    **{name: f"arith.{name}f" for name in ("maximum", "minimum", "maxnum", "minnum")},
    **{name: f"arith.{name} llvm.{name}" for name in ("sitofp", "uitofp", "fptosi", "fptoui")},
}
for _opcode, _names in _SPELLINGS.items():
    spelled(_opcode, _names)


@decoder_of(spelled("or", "arith.ori index.or llvm.or"))
def _or(op: MlirInstruction) -> Details:
    return (
        op.stated() if op.form.keywords.isdisjoint(("disjoint", "isDisjoint")) else op.stated(disjoint=True)
    )


@decoder_of(spelled("shl", "arith.shli index.shl llvm.shl"))
def _shift_left(op: MlirInstruction) -> Details:
    return op.stated(nsw=True) if "nsw" in words(op.form.items) else op.stated()


@decoder_of(spelled("icmp", "arith.cmpi llvm.icmp index.cmp"))
def _integer_comparison(op: MlirInstruction) -> Details:
    form = op.form
    number = integer(form.attributes.get("predicate"))
    named = [word for word in words(form.attributes.get("pred", form.head)) if word in PREDICATES]
    if not named and number not in range(len(PREDICATES)):
        raise op.error("lacks its predicate")
    return op.stated(predicate=named[0] if named else PREDICATES[number or 0])


@decoder_of(spelled("fcmp", "arith.cmpf llvm.fcmp"))
def _float_comparison(op: MlirInstruction) -> Details:
    """The custom form states only the type of the operands."""
    details = op.stated()
    if op.form.outputs or details.type.kind == "vector":
        return details
    return details._replace(type=details.type._replace(kind="integer", bits=1))


def elements(literal: Part, type_: Type) -> list[int] | None:
    """The integers of a `dense<...>`, with a single one repeated."""
    numbers = integers(literal)
    angle = next((item for item in literal if isinstance(item, Angle)), None)
    blob = next((item for part in inside(angle) for item in part if isinstance(item, String)), None)
    if blob is not None and (size := type_.element.size) and len(blob.value) == 2 + 2 * size * type_.count:
        try:
            data = bytes.fromhex(blob.value[2:])
        except ValueError:
            raise InputError("its elements are not hexadecimal") from None
        numbers = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    return numbers * type_.count if len(numbers) == 1 else numbers if len(numbers) == type_.count else None


def literal_of(constant: Form) -> Part:
    return constant.attributes.get("value") or next(
        (p[0] for p in constant.brackets("(") if p), constant.head
    )


@decoder_of(CONSTANTS)
def _constant(op: MlirInstruction) -> Details:
    literal, type_ = literal_of(op.form), op.form.result
    value: int | list[int] | None = integer(literal) if type_.kind != "float" else None
    if (
        value is None
        and type_.kind == "vector"
        and type_.element.kind == "integer"
        and type_.count <= MAX_ELEMENTS
    ):
        value = elements(literal, type_)
    return Details(type_, immediates={"value": value, "literal": literal})
