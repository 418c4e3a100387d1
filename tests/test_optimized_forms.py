"""Ring indices and loops in the forms that an optimizer gives them."""

from itertools import product
from random import Random

import pytest

from asynclint.api import check_text
from asynclint.symbolic.arithmetic import bitwise, floor_div, unsigned
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import add, atoms_of, bounds, mul, new_symbol, signed, sub, term_scope
from asynclint.symbolic.widths import shift_left


def magic(divisor, bits):
    """The least multiplier and shift that divide each number below 2**bits."""
    for shift in range(bits, 2 * bits + 1):
        multiplier = -(-(1 << shift) // divisor)
        if (multiplier * divisor - (1 << shift)) << bits <= 1 << shift:
            return multiplier, shift
    raise AssertionError(divisor)


def samples(random, bits):
    half = 1 << bits - 1
    if bits <= 8:
        return range(-half, half)
    edges = [edge + n for edge in (-half + 20, 0, half - 21) for n in range(-20, 21)]
    return edges + [random.randrange(-half, half) for _ in range(60)]


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_a_product_and_its_shifts_keep_their_value(bits):
    """Also with multipliers that are a little off, and that divide only some numbers."""
    random, rewritten = Random(bits), 0
    for _ in range(60):
        multiplier, shift = magic(random.choice([3, 5, 6, 7, 9, 11, 12, 13, 100]), bits - random.randrange(3))
        multiplier += random.choice([0, 0, 0, 1, -1, -(1 << bits)])
        first, is_signed, own = min(shift, bits), random.random() < 0.5, random.randrange(2)

        def quotient(x):
            high = floor_div(mul(x if is_signed else unsigned(x, bits), multiplier), 1 << first)  # noqa: B023
            return floor_div(add(high, mul(x, own)), 1 << shift - first)  # noqa: B023

        with term_scope():
            x = new_symbol("variable", "x", (-(1 << bits - 1), (1 << bits - 1) - 1))
            counter = new_symbol("cycle_count", "n")
            general = quotient(x.term)
            rewritten += all(each.kind != "div" or each.args[1] < 256 for each in atoms_of(general))
            for value in samples(random, bits):
                strided = substitute(general, {x: add(mul(counter.term, 21), value % 21)})
                assert substitute(general, {x: value}) == quotient(value)
                assert substitute(strided, {counter: value // 21}) == quotient(value)
                assert bounds(strided)[0] <= quotient(value) <= bounds(strided)[1]
    assert rewritten > 10


def test_a_narrowed_mask_keeps_its_value():
    random = Random(0)
    for _ in range(200):
        amount, mask = random.randrange(9, 15), (1 << random.randrange(16, 25)) - random.choice([2, 4, 8])
        with term_scope():
            x = new_symbol("argument", "x", (-(2**31), 2**31 - 1))
            shifted = shift_left(sub(x.term, bitwise("and", x.term, mask)), amount, 32)
            for value in samples(random, 32)[::9]:
                assert substitute(shifted, {x: value}) == signed(value - (value & mask) << amount, 32)


def high_half(extension, multiplier, shift, bits=32):
    wide = f"i{2 * bits}"
    return f"""
        $w = {extension} i{bits} $x to {wide}
        $p = mul {wide} $w, {multiplier}
        $s = {"lshr" if extension == "zext" else "ashr"} {wide} $p, {shift}
        $h = trunc {wide} $s to i{bits}"""


def rest(slots, type_="i32"):
    return f"\n$m = mul {type_} $q, {slots}\n$r = sub {type_} $x, $m"


SIGN = "\n$n = lshr i32 $t, 31\n$q = add i32 $t, $n"
ROUNDED = "$n = ashr i32 $x, 31\n$b = lshr i32 $n, 30\n$a = add i32 $x, $b"
# Each computes `$r = $x % slots`, and gives the slots and the width.
REMAINDERS = {
    "unsigned 3": (3, 32, high_half("zext", 0xAAAAAAAB, 32) + "\n$q = lshr i32 $h, 1" + rest(3)),
    "unsigned 5": (5, 32, high_half("zext", 0xCCCCCCCD, 34) + "\n$q = add i32 $h, 0" + rest(5)),
    "unsigned 6": (6, 32, high_half("zext", 0xAAAAAAAB, 32) + "\n$q = lshr i32 $h, 2" + rest(6)),
    "unsigned 7": (
        7,
        32,
        high_half("zext", 0x24924925, 32)
        + "\n$d = sub i32 $x, $h\n$e = lshr i32 $d, 1\n$f = add i32 $e, $h\n$q = lshr i32 $f, 2"
        + rest(7),
    ),
    "natural 3": (3, 32, high_half("zext", 0x55555556, 32) + "\n$q = add i32 $h, 0" + rest(3)),
    "signed 3": (3, 32, high_half("sext", 0x55555556, 32) + "\n$t = add i32 $h, 0" + SIGN + rest(3)),
    "signed 5": (5, 32, high_half("sext", 0x66666667, 32) + "\n$t = ashr i32 $h, 1" + SIGN + rest(5)),
    "signed 7": (
        7,
        32,
        high_half("sext", signed(0x92492493, 32), 32)
        + "\n$a = add i32 $h, $x\n$t = ashr i32 $a, 2"
        + SIGN
        + rest(7),
    ),
    "signed 4": (4, 32, ROUNDED + "\n$m = and i32 $a, -4\n$r = sub i32 $x, $m"),
    "narrowed 4": (4, 32, ROUNDED + "\n$m = and i32 $a, 8388604\n$r = sub i32 $x, $m"),
    "wide unsigned 3": (
        3,
        64,
        high_half("zext", 0xAAAAAAAAAAAAAAAB, 64, 64) + "\n$q = lshr i64 $h, 1" + rest(3, "i64"),
    ),
    "wide signed 3": (
        3,
        64,
        high_half("sext", 0x5555555555555556, 64, 64)
        + SIGN.replace("32", "64").replace("31", "63").replace("$t", "$h")
        + rest(3, "i64"),
    ),
}
SHORT = (3, 32, "$l = and i32 $x, 65535\n$p = mul i32 $l, 43691\n$q = lshr i32 $p, 17" + rest(3))


def trip(name, counter, remainder, ahead):
    """Reads the slot of `counter`, and fills the one that is `ahead` of it, with one barrier for both."""
    _, bits, formula = remainder

    def slot(role, offset):
        text = f"$x = add i{bits} {counter}, {offset}\n{formula}\n$o = shl i{bits} $r, 9"
        text += f"\n$z = getelementptr i8, ptr addrspace(3) %{role}, i{bits} $o\n"
        return text.replace("$", f"%{name}.{role}.")

    return f"""{slot("mine", ahead)}{slot("theirs", 0)}
        call void @llvm.amdgcn.s.waitcnt(i32 0)
        call void @llvm.amdgcn.s.barrier()
        call void @llvm.amdgcn.global.load.lds(
            ptr addrspace(1) %a, ptr addrspace(3) %{name}.mine.z, i32 4, i32 0, i32 0)
        %{name}.v = load volatile i32, ptr addrspace(3) %{name}.theirs.z
    """


def counted(body, t, test="slt", bound="%n"):
    return f"""
        %any = icmp sgt {t} %n, 0
        br i1 %any, label %loop, label %done
    loop:
        %k = phi {t} [0, %entry], [%next, %loop]
        {body("a", "%k")}
        %next = add {t} %k, 1
        %more = icmp {test} {t} %next, {bound}
        br i1 %more, label %loop, label %done"""


def counted_down(body, t):
    return f"""
        %any = icmp sgt {t} %n, 0
        br i1 %any, label %loop, label %done
    loop:
        %left = phi {t} [%n, %entry], [%k, %loop]
        %k = add {t} %left, -1
        {body("a", "%k")}
        %last = icmp eq {t} %k, 0
        br i1 %last, label %done, label %loop"""


def unrolled(body, t):
    copies = "".join(f"%k{n} = or {t} %k, {n}\n{body(f'c{n}', f'%k{n}')}" for n in range(4))
    return f"""
        %any = icmp sgt {t} %n, 0
        br i1 %any, label %split, label %done
    split:
        %extra = and {t} %n, 3
        %most = and {t} %n, {(1 << int(t[1:]) - 1) - 4}
        %few = icmp ult {t} %n, 4
        br i1 %few, label %between, label %loop
    loop:
        %k = phi {t} [0, %split], [%next, %loop]
        {copies}
        %next = add {t} %k, 4
        %more = icmp ne {t} %next, %most
        br i1 %more, label %loop, label %between
    between:
        %from = phi {t} [0, %split], [%most, %loop]
        %none = icmp eq {t} %extra, 0
        br i1 %none, label %done, label %tail
    tail:
        %j = phi {t} [%from, %between], [%j.next, %tail]
        %left = phi {t} [%extra, %between], [%left.next, %tail]
        {body("t", "%j")}
        %j.next = add {t} %j, 1
        %left.next = add {t} %left, -1
        %again = icmp ne {t} %left.next, 0
        br i1 %again, label %tail, label %done"""


LOOPS = {
    "rotated": counted,
    "until equal": lambda body, t: counted(body, t, "ne"),
    "down": counted_down,
    "unrolled": unrolled,
}


def verdict(loop, remainder, ahead):
    type_ = f"i{remainder[1]}"
    text = f"""
    target triple = "amdgcn-amd-amdhsa"
    @ring = internal addrspace(3) global [{128 * remainder[0]} x i32] undef
    define amdgpu_kernel void @k(ptr addrspace(1) %a, {type_} %n) {{
    entry:
        %tid = call i32 @llvm.amdgcn.workitem.id.x()
        %wave = and i32 %tid, 64
        %other = xor i32 %tid, 64
        %mine = getelementptr i32, ptr addrspace(3) @ring, i32 %wave
        %theirs = getelementptr i32, ptr addrspace(3) @ring, i32 %other
        {loop(lambda name, counter: trip(name, counter, remainder, ahead), type_)}
    done:
        call void @llvm.amdgcn.s.waitcnt(i32 0)
        ret void
    }}"""
    result = check_text(text, name="k.ll", chipsets=["gfx950"], workgroup_size=(128, 1, 1))
    return result.kernels[0].verdict


PAIRS = [
    *product(REMAINDERS, ["until equal"]),
    *product(["unsigned 3", "signed 5", "narrowed 4"], ["rotated", "down", "unrolled"]),
]


@pytest.mark.parametrize(("form", "loop"), PAIRS)
def test_a_ring_is_decided(form, loop):
    remainder = REMAINDERS[form]
    assert verdict(LOOPS[loop], remainder, ahead=1) == "proved"
    assert verdict(LOOPS[loop], remainder, ahead=remainder[0]) == "faulty"


def test_a_short_multiplier_divides_small_numbers():
    assert verdict(lambda body, t: counted(body, t, "ne", 100), SHORT, ahead=1) == "proved"
    assert verdict(lambda body, t: counted(body, t, "ne", 100), SHORT, ahead=3) == "faulty"


@pytest.mark.parametrize(
    ("start", "remainder"),
    [
        (65_530, SHORT),
        (858_993_450, (3, 32, high_half("zext", 0x55555557, 32) + "\n$q = add i32 $h, 0" + rest(3))),
    ],
    ids=["short", "one too large"],
)
def test_a_multiplier_is_no_division_past_its_range(start, remainder):
    def loop(body, type_):
        return counted(body, type_, "ne", start + 30).replace("[0, %entry]", f"[{start}, %entry]")

    assert verdict(loop, remainder, ahead=1) == "faulty"
