"""What each `amdgpu` op lowers to."""

from collections.abc import Callable

from asynclint.frontends.mlir.dialects.amdgpu import BASES, DESCRIPTORS, packed_counts, wait_clauses
from asynclint.frontends.mlir.lowering.builder import Builder, pointer_type
from asynclint.ir.instruction import Operand
from asynclint.ir.types import LDS, Type
from asynclint.semantics import descriptors, tensor
from asynclint.semantics.memory import byte_width
from asynclint.symbolic.terms import Term
from asynclint.target.waits import pack_waitcnt

GROUP_TYPES = tuple(f"vector<{count}xi32>" for count in tensor.GROUP_WORDS)
_DESCRIPTOR = "!amdgpu.tdm_descriptor"
_FENCE = (
    'llvm.fence syncscope("workgroup") {} {{llvm.mmra = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">}}'
)
# Where the backend drains every counter before a barrier that it can see.
_HIDDEN_BARRIER = (
    r'llvm.inline_asm has_side_effects asm_dialect = att ";;;WARNING: BREAKS DEBUG WATCHES\0As_barrier", ""'
    " : () -> ()"
)


def _load(build: Builder) -> list[str]:
    site = build.site
    source, target, extra, moved = (site.immediates[key] for key in ("source", "target", "extra", "moved"))
    build.convert_operands(source, target)
    remote, local, width = build.address(source), build.address(target), byte_width(moved)
    lds = pointer_type(LDS)
    types = f"{pointer_type(source.type.space)}, {lds}"
    if site.name == "amdgpu.global_load_async_to_lds":
        if extra:
            nowhere = build.op(f"llvm.inttoptr {build.constant(-1, 32)} : i32 to {lds}")
            local = build.op(f"llvm.select {build.name(extra[0])}, {local}, {nowhere} : i1, {lds}")
        line = f"rocdl.global.load.async.to.lds.b{8 * width} {remote}, {local}, 0, 0 : {types}"
    elif "async" in site.form.keywords:
        line = f"rocdl.load.async.to.lds {remote}, {local}, {width}, 0, 0 : {types}"
    else:
        line = f"rocdl.load.to.lds {remote}, {local}, {width}, 0, 0 : {pointer_type(source.type.space)}"
    build.lines.append(line)
    return []


def _counter_wait(build: Builder) -> list[str]:
    counts, chip = wait_clauses(build.site.form), build.site.context.chip
    if "split-waitcnt" in chip.features:
        build.lines += [f"rocdl.s.wait.{name}cnt {count}" for name, count in counts.items()]
    else:
        build.lines.append(f"rocdl.s.waitcnt {pack_waitcnt(chip, *packed_counts(counts))}")
    return []


def _barrier(build: Builder) -> list[str]:
    chip = build.site.context.chip
    meeting = [_HIDDEN_BARRIER if chip.barrier_drains else "rocdl.s.barrier"]
    if "split-barrier" in chip.features:
        meeting = ["rocdl.s.barrier.signal id = -1", "rocdl.s.barrier.wait id = -1"]
    build.lines += [_FENCE.format("release"), *meeting, _FENCE.format("acquire")]
    return []


def _groups(build: Builder, fields: dict[tensor.Field, Term], wanted: slice) -> list[str]:
    """Packs the fields into vectors. Each is cut to its width, so that none spills into its neighbours."""
    known = [0] * sum(tensor.GROUP_WORDS)
    computed: list[list[str]] = [[] for _ in known]
    for field, value in fields.items():
        whole = "" if isinstance(value, int) else build.term(value)
        for word, shift, done, width in field.pieces():
            if isinstance(value, int):
                known[word] |= (value >> done) % (1 << width) << shift
                continue
            part = build.op(f"llvm.trunc {build.binary('ashr', whole, done) if done else whole} : i64 to i32")
            part = build.binary("and", part, (1 << width) - 1, 32) if width < 32 else part
            computed[word].append(build.binary("shl", part, shift, 32) if shift else part)
    groups = []
    for number in range(len(GROUP_TYPES))[wanted]:
        type_, first = GROUP_TYPES[number], sum(tensor.GROUP_WORDS[:number])
        group = build.op(f"llvm.mlir.zero : {type_}")
        for word in range(first, first + tensor.GROUP_WORDS[number]):
            if parts := computed[word] + ([build.constant(known[word], 32)] if known[word] else []):
                packed = parts[0]
                for part in parts[1:]:
                    packed = build.binary("or disjoint", packed, part, 32)
                place = build.constant(word - first, 32)
                group = build.op(f"llvm.insertelement {packed}, {group}[{place} : i32] : {type_}")
        groups.append(group)
    return groups


def _integer(build: Builder, pointer: str, space: int) -> Term:
    return build.placeholder(build.op(f"llvm.ptrtoint {pointer} : {pointer_type(space)} to i64"))


def _base(build: Builder) -> list[str]:
    remote, local = build.site.immediates["remote"], build.site.immediates["local"]
    build.convert_operands(*sorted((remote, local), key=lambda each: each.memref))
    pointers = build.address(local), build.address(remote)
    lds, source = _integer(build, pointers[0], LDS), _integer(build, pointers[1], remote.type.space)
    # The memrefs' element counts, also where the base's type states another.
    build.values.elements[build.site.op] = remote.type.element
    return _groups(build, descriptors.base_fields(build.site.form.result, source, lds), slice(1))


def _reader(build: Builder, given: descriptors.DescriptorOperands) -> Callable[[Operand], list[Term]]:
    """Gives each operand's elements as placeholders. The custom form does not state their types."""

    def widened(value: str, type_: str) -> Term:
        return build.placeholder(
            build.op(f"llvm.{'zext' if type_ == 'i1' else 'sext'} {value} : {type_} to i64")
        )

    def read(operand: Operand) -> list[Term]:
        name, stated = build.name(operand), build.editor.type_of(build.definition(operand))
        if operand in given.indices:
            rows = next((each for each in build.site.form.inputs if each.kind == "vector"), None)
            if rows is None:
                raise build.site.error("lacks the type of its row indices")
            element = rows.element.name
            vector = f"vector<{rows.count}x{element}>"
            return [
                widened(
                    build.op(f"llvm.extractelement {name}[{build.constant(n, 32)} : i32] : {vector}"), element
                )
                for n in range(min(rows.count, 16))
            ]
        if operand in given.mask:
            packed = name if stated.name == "i16" else build.op(f"llvm.bitcast {name} : vector<16xi1> to i16")
            return [widened(packed, "i16")]
        if operand in given.early_timeout:
            return [widened(name, "i1")]
        if operand in (*given.padding, *given.iteration[1:2]) and stated.name != "index":
            return [widened(name, "i32")]
        return [build.placeholder(build.index(operand))]

    return read


def _descriptor(build: Builder) -> list[str]:
    site = build.site
    given, base = site.immediates["operands"], site.first_type
    first = build.cast(Operand(0), build.spelled(base), GROUP_TYPES[0])
    lds_barrier = _integer(build, build.address(given.lds_barrier), LDS) if given.lds_barrier else 0
    fields = descriptors.descriptor_fields(
        given, _reader(build, given), lds_barrier, descriptors.index_bits(base)
    )
    maker = build.definition(Operand(0)).op
    element: Type = build.values.elements.get(maker, base.element) if maker else base.element
    return first + _groups(
        build, fields | {tensor.LOG_ELEMENT: descriptors.log_size(element)}, slice(1, None)
    )


def _tensor_transfer(build: Builder) -> list[str]:
    groups = [
        *build.cast(Operand(0), _DESCRIPTOR, *GROUP_TYPES),
        build.op(f"llvm.mlir.zero : {GROUP_TYPES[1]}"),
    ]
    name = build.site.name.replace("amdgpu", "rocdl").replace("_", ".")
    build.lines.append(f"{name} {', '.join(groups)}, 0 : {GROUP_TYPES[0]}, {GROUP_TYPES[1]}")
    return []


# Each writes its ops, and gives the values that stand for the op's result.
PATTERNS: dict[str, Callable[[Builder], list[str]]] = {
    "amdgpu.gather_to_lds": _load,
    "amdgpu.global_load_async_to_lds": _load,
    "amdgpu.memory_counter_wait": _counter_wait,
    "amdgpu.lds_barrier": _barrier,
    **dict.fromkeys(BASES.split(), _base),
    **dict.fromkeys(DESCRIPTORS.split(), _descriptor),
    "amdgpu.tensor_load_to_lds": _tensor_transfer,
    "amdgpu.tensor_store_from_lds": _tensor_transfer,
}
