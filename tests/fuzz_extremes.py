"""Inputs far past real use, each with a rule that it gives. None is for one that passes."""

from tests.fuzz_shapes import WAIT, kernel, module, read, stage, transfer

_HUGE = 10**9


def _before(text):
    return module(kernel(f"{text}\n{stage()}"))


def _reading_at(text):
    """`text` defines `%x`, which the address of a read depends on."""
    return module(kernel(f"{text}\n%at = arith.remui %x, %c64 : index\n{stage(at='%at')}"))


def _applied(expression):
    return _reading_at(f"%x = affine.apply affine_map<(d0) -> ({expression})>(%n)")


def _cast_from(type_, definition):
    return _reading_at(f"%y = {definition} : {type_}\n%x = arith.index_cast %y : {type_} to index")


def _element_of(type_, definition="", position="0"):
    made = definition or '"other.make"() : () ->'
    taken = f"%x = vector.extract %y[{position}] : index from {type_}"
    return _reading_at(f"%y = {made} {type_}\n{taken}")


def _calls(depth, width=1):
    signature = "(%a: !src, %lds: !lds, %tid: index, %c0: index)"
    call = "func.call @f{}(%a, %lds, %tid, %c0) : (!src, !lds, index, index) -> ()\n"
    bodies = [*(call.format(n + 1) * width for n in range(depth)), stage()]
    helpers = (f"func.func private @f{n}{signature} {{\n{body}return\n}}\n" for n, body in enumerate(bodies))
    return module(*helpers, kernel(call.format(0)))


def _nested(depth, opening):
    openings = "".join(opening.replace("#", str(n)) for n in range(depth))
    return module(kernel(f"%p = arith.cmpi slt, %n, %c3 : index\n{openings}{stage()}{'}' * depth}"))


def _aliases(depth, copies):
    lines = (f"!t{n + 1} = !llvm.struct<({', '.join([f'!t{n}'] * copies)})>\n" for n in range(depth))
    return "!t0 = i32\n" + "".join(lines) + _cast_from(f"!t{depth}", "llvm.mlir.undef")


def _independent_flags(count):
    """Each of the paths leaves other transfers in flight."""
    flags = "".join(
        f"%at{n} = arith.constant {64 * n} : index\n"
        f"%u{n} = memref.load %flags[%at{n}] : memref<?xi1, 1>\n"
        f"scf.if %u{n} {{\n{transfer(f'%at{n}')}rocdl.asyncmark\n}}\n"
        for n in range(count)
    )
    return module(kernel(flags + WAIT + read())).replace("%n: index", "%flags: memref<?xi1, 1>")


def _squares(count, start):
    steps = "".join(f"%s{n + 1} = arith.muli %s{n}, %s{n} : index\n" for n in range(count))
    return _reading_at(
        f"%s0 = arith.addi {start}, %c3 : index\n{steps}%x = arith.addi %s{count}, %c1 : index"
    )


def _endless_transfers(count):
    wait = f"rocdl.asyncmark\nrocdl.wait.asyncmark {count}\n"
    return module(kernel(f"scf.for %i = %c0 to %n step %c1 {{\n{transfer()}{wait}}}\n{WAIT}"))


_IF, _FOR = "scf.if %p {\n", "scf.for %i# = %c0 to %n step %c1 {\n"
_ARRAY = "!llvm.array<1000 x array<1000 x array<1000 x i32>>>"
_MATRIX = "memref<100000x100000xf32, strided<[0, 0]>, 3>"
_REPEATED_READ = f"""
%m = memref.reinterpret_cast %lds to offset: [0], sizes: [100000, 100000], strides: [0, 0] : !lds to {_MATRIX}
%w = vector.load %m[%c0, %c0] : {_MATRIX}, vector<99999x1xf32>"""
_LARGE = f"memref<{_HUGE * 100}xf32, 3>"
_LARGE_COPY = f"%m = memref.alloc() : {_LARGE}\nmemref.copy %m, %m : {_LARGE} to {_LARGE}"
_MASKED_READ = f"""
%m = ub.poison : vector<{_HUGE}xi1>
%w = vector.maskedload %lds[%c0], %m, %m
    : !lds, vector<{_HUGE}xi1>, vector<{_HUGE}xf32> into vector<{_HUGE}xf32>"""

EXTREMES = {
    "regions at the limit": (lambda: _nested(195, _IF), None),
    "regions": (lambda: _nested(5_000, _IF), "syntax-error"),
    "loops in loops": (lambda: _nested(25, _FOR), "undecided"),
    "brackets": (lambda: _before(f"other.op {'[' * 50_000}{']' * 50_000}"), "syntax-error"),
    "brackets at the limit": (lambda: _before(f"other.op {{a = {'[' * 190}{']' * 190}}}"), None),
    "open brackets": (lambda: _before("other.op " + "(<[" * 300_000), "syntax-error"),
    "open strings": (lambda: _before('other.op "' + '\\"' * 300_000), "syntax-error"),
    "open trailers": (lambda: "#-}" + _before("other.op " + "{-# " * 300_000), "syntax-error"),
    "types": (lambda: _cast_from("vector<1x" * 100 + "i32" + ">" * 100, "ub.poison"), "syntax-error"),
    "alias chain": (lambda: _aliases(5_000, 1), "syntax-error"),
    "alias doubling": (lambda: _aliases(50, 2), "syntax-error"),
    "calls at the limit": (lambda: _calls(60), None),
    "call chain": (lambda: _calls(3_000), "undecided"),
    "call doubling": (lambda: _calls(40, 2), "undecided"),
    "affine sum": (lambda: _applied(" + ".join(["d0"] * 20_000)), "undecided"),
    "affine signs": (lambda: _applied("- " * 20_000 + "d0"), "undecided"),
    "affine products": (lambda: _applied("d0 + " + " * ".join(["9" * 18] * 250)), None),
    "affine brackets": (lambda: _applied("(" * 150 + "d0" + " * 3 floordiv 2)" * 150), None),
    "long string": (lambda: _before(f'other.op {{a = "{"x" * 20_000_000}"}}'), None),
    "long comment": (lambda: _before("// " + "/" * 20_000_000), None),
    "long blank": (lambda: _before(" " * 5_000_000), None),
    "long name": (lambda: _before("other." + "x" * 1_000_000), None),
    "long list": (lambda: _before("other.op " + ", ".join(["%n"] * 100_000)), None),
    "long constant": (
        lambda: _before(f"%y = arith.constant dense<[{'1, ' * 999_999}1]> : vector<1000000xi8>"),
        None,
    ),
    "repeated prefixes": (lambda: _before('other.op {a = "' + " rocdl.to.lds" * 100_000 + '"}'), None),
    "markers in a line": (lambda: _before("// " + "// -----// IR Dump " * 100_000), None),
    "broken functions": (lambda: module(kernel(stage() + "(") * 3_000), "syntax-error"),
    "many results": (lambda: _before(f'%y:{_HUGE} = "other.op"() : () -> i32'), None),
    "digits of a result count": (lambda: _before(f'%y:{"9" * 5_000} = "other.op"() : () -> i32'), None),
    "digits": (lambda: _cast_from("i64", "arith.constant " + "9" * 100_000), None),
    "wide integer": (lambda: _cast_from("i16777215", "arith.constant -1"), "undecided"),
    "squares": (lambda: _squares(500, "%c3"), None),
    "squares of an unknown": (lambda: _squares(500, "%n"), None),
    "long vector": (lambda: _element_of(f"vector<{_HUGE}xindex>", "arith.constant dense<1> :"), None),
    "long step": (lambda: _element_of(f"vector<{_HUGE}xindex>", "vector.step :"), None),
    "empty vector": (
        lambda: _element_of(f"vector<0x{_HUGE}xindex>", "vector.broadcast %n : index to"),
        "syntax-error",
    ),
    "vector rank": (lambda: _element_of(f"vector<{'1x' * 20_000}index>", "vector.step :"), "syntax-error"),
    "nested arrays": (lambda: _cast_from(_ARRAY, "llvm.mlir.undef"), None),
    "split vector": (
        lambda: _reading_at(
            f"%y = ub.poison : vector<{_HUGE}xindex>\n%x = vector.to_elements %y : vector<{_HUGE}xindex>"
        ),
        "undecided",
    ),
    "long read": (
        lambda: module(
            kernel(f"{transfer()}{WAIT}%v = vector.load %lds[%c0] : !lds, vector<{_HUGE * 100}xf32>")
        ),
        "undecided",
    ),
    "long masked read": (lambda: _before(_MASKED_READ), "undecided"),
    "read of one place": (lambda: _before(_REPEATED_READ), "undecided"),
    "large copy": (lambda: _before(_LARGE_COPY), "undecided"),
    "large allocation": (lambda: _before("").replace("40960", str(10**25)), "lds-capacity"),
    "memref rank": (lambda: _before(f"%m = memref.alloc() : memref<{'2x' * 20_000}f32, 3>"), "syntax-error"),
    "allocations": (
        lambda: _before("".join(f"%m{n} = memref.alloc() : memref<0xf32, 3>\n" for n in range(600))),
        "undecided",
    ),
    "workgroup": (lambda: _before("").replace("64, 1, 1", f"{_HUGE}, {_HUGE}, 1"), "undecided"),
    "states": (lambda: _independent_flags(40), "undecided"),
    "wait count": (lambda: _endless_transfers(60_000), "undecided"),
}
