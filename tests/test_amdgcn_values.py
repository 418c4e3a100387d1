"""Compares the terms of registers with what a plain interpreter of one wave computes."""

import random
from contextlib import contextmanager
from math import inf

import numpy as np
import pytest

from asynclint.cfg.graph import build_graph
from asynclint.frontends import parse
from asynclint.ir.effects import Access
from asynclint.source.chunks import Chunk
from asynclint.symbolic.arithmetic import floor_div, mod
from asynclint.symbolic.path_condition import PathCondition, constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import mul, new_symbol, sub, symbols, term_scope
from asynclint.target.options import TargetOptions

ONES = (1 << 32) - 1
EDGES = (0, 1, 2, 5, 31, 33, 0x100, 0xFFFF, 0x800000, 0xAAAAAAAB, 0x7FFFFFFF, 0x80000000, ONES - 1, ONES)


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def low(value, bits):
    return value % (1 << bits)


def wide(a, b):
    return b << 32 | a


def halves(a, b):
    return low(b, 16) << 16 | low(a, 16)


# The sources a, b and c are in s4, s5 and s6, and v0 is the result.
SCALAR = {
    "s_sub_u32 s9, s4, s5": lambda a, b, c: (a - b, a < b),
    "s_add_u32 s9, s4, s5": lambda a, b, c: (a + b, a + b > ONES),
    "s_add_i32 s9, s4, s5": lambda a, b, c: (a + b, signed(a) + signed(b) != signed(a + b)),
    "s_add_u32 s9, s6, -1| s_addc_u32 s9, s4, s5": lambda a, b, c: (a + b + bool(c), a + b + bool(c) > ONES),
    "s_add_u32 s9, s6, -1| s_subb_u32 s9, s4, s5": lambda a, b, c: (a - b - bool(c), a < b + bool(c)),
    "s_min_u32 s9, s4, s5": lambda a, b, c: (min(a, b), a < b),
    "s_min_i32 s9, s4, s5": lambda a, b, c: (min(signed(a), signed(b)), signed(a) < signed(b)),
    "s_abs_i32 s9, s4": lambda a, b, c: (abs(signed(a)), a),
    "s_andn2_b32 s9, s4, s5": lambda a, b, c: (a & ~b, a & ~b),
    "s_xnor_b32 s9, s4, s5": lambda a, b, c: (~(a ^ b), a ^ b != ONES),
    "s_lshl_b32 s9, s4, s5": lambda a, b, c: (a << b % 32, low(a << b % 32, 32)),
    "s_lshl_b32 s9, s4, 3": lambda a, b, c: (a << 3, low(a << 3, 32)),
    "s_lshr_b32 s9, s4, s5": lambda a, b, c: (a >> b % 32, a >> b % 32),
    "s_lshr_b32 s9, s4, 31": lambda a, b, c: (a >> 31, a >> 31),
    "s_ashr_i32 s9, s4, s5": lambda a, b, c: (signed(a) >> b % 32, signed(a) >> b % 32),
    "s_ashr_i32 s9, s4, 31| s_lshr_b32 s9, s9, 26": lambda a, b, c: (63 * (a >> 31), a >> 31),
    "s_bfe_u32 s9, s4, 0x50019": lambda a, b, c: (a >> 25 & 31, a >> 25 & 31),
    "s_bfe_i32 s9, s4, 0x80018": lambda a, b, c: (signed(a) >> 24, a >> 24),
    "s_lshr_b64 s[8:9], s[4:5], 5": lambda a, b, c: (b >> 5, wide(a, b) >> 5),
    "s_lshl_b64 s[8:9], s[4:5], 5": lambda a, b, c: (wide(a, b) >> 27, low(wide(a, b), 59)),
    "s_mov_b32 s9, 0| s_cmp_lt_u32 s4, s5": lambda a, b, c: (0, a < b),
    "s_mov_b32 s9, 0| s_cmpk_gt_u32 s4, 0xffff": lambda a, b, c: (0, a > 0xFFFF),
    "s_mov_b32 s9, 0| s_cmpk_ge_i32 s4, 0xffff": lambda a, b, c: (0, signed(a) >= -1),
    "s_mov_b32 s9, 0| s_cmp_eq_u64 s[4:5], 1": lambda a, b, c: (0, wide(a, b) == 1),
    "s_mov_b32 s9, s4| s_mulk_i32 s9, 0xe800| s_bitcmp1_b32 s4, s5": lambda a, b, c: (
        -6144 * a,
        a >> b % 32 & 1,
    ),
}
VECTOR = {
    "v_mul_hi_u32 v0, s4, s5": lambda a, b, c: a * b >> 32,
    "v_mul_hi_i32 v0, s4, s5": lambda a, b, c: signed(a) * signed(b) >> 32,
    "v_mul_hi_u32 v0, s4, 0xaaaaaaab| v_lshrrev_b32 v0, 1, v0": lambda a, b, c: a // 3,
    "v_mad_u32_u24 v0, s4, s5, s6": lambda a, b, c: low(a, 24) * low(b, 24) + c,
    "v_mul_i32_i24 v0, s4, s5": lambda a, b, c: signed(a, 24) * signed(b, 24),
    "v_subrev_u32 v0, s4, s5": lambda a, b, c: b - a,
    "v_bfe_u32 v0, s4, s5, s6": lambda a, b, c: low(a >> b % 32, c % 32),
    "v_bfe_i32 v0, s4, 3, 4": lambda a, b, c: signed(a >> 3, 4),
    "v_bfi_b32 v0, s4, s5, s6": lambda a, b, c: a & b | ~a & c,
    "v_xad_u32 v0, s4, s5, s6": lambda a, b, c: (a ^ b) + c,
    "v_alignbit_b32 v0, s4, s5, 7": lambda a, b, c: wide(b, a) >> 7,
    "v_perm_b32 v0, s4, s5, 0x0d0c0701": lambda a, b, c: 0xFF000000 | a >> 24 << 8 | b >> 8 & 255,
    "v_med3_i32 v0, s4, s5, s6": lambda a, b, c: sorted(map(signed, (a, b, c)))[1],
    "v_max3_u32 v0, s4, s5, s6": lambda a, b, c: max(a, b, c),
    "v_lshlrev_b16 v0, s4, s5": lambda a, b, c: low(b << a % 16, 16),
    "v_ashrrev_i16 v0, 3, s5": lambda a, b, c: low(signed(b, 16) >> 3, 16),
    "v_mov_b32 v0, s6| v_mad_u16 v0, s4, 3, s5": lambda a, b, c: c >> 16 << 16 | low(3 * a + b, 16),
    "v_add_u32_sdwa v0, sext(s4), s5 src0_sel:BYTE_1 src1_sel:WORD_1": lambda a, b, c: (
        signed(a >> 8, 8) + (b >> 16)
    ),
    "v_pk_lshlrev_b16 v0, 3, s5 op_sel_hi:[0,1]": lambda a, b, c: halves(b << 3, b >> 16 << 3),
    "v_pk_lshrrev_b16 v0, s4, s5": lambda a, b, c: halves(low(b, 16) >> a % 16, b >> 16 >> (a >> 16) % 16),
    "v_pk_ashrrev_i16 v0, 5, s5 op_sel_hi:[0,1]": lambda a, b, c: halves(signed(b, 16) >> 5, signed(b) >> 21),
    "v_pk_sub_i16 v0, s4, s5 op_sel:[1,0] op_sel_hi:[0,1]": lambda a, b, c: halves(
        (a >> 16) - b, a - (b >> 16)
    ),
    "v_pk_mad_u16 v0, s4, s5, s6": lambda a, b, c: halves(a * b + c, (a >> 16) * (b >> 16) + (c >> 16)),
    "v_pk_max_i16 v0, s4, s5": lambda a, b, c: halves(
        max(signed(a, 16), signed(b, 16)), max(signed(a), signed(b)) >> 16
    ),
    "v_mad_u64_u32 v[2:3], vcc, s4, s5, 0| v_mov_b32 v0, v3": lambda a, b, c: a * b >> 32,
    "v_lshl_add_u64 v[2:3], s[4:5], 0, -1| v_mov_b32 v0, v3": lambda a, b, c: wide(a, b) - 1 >> 32,
    "v_cmp_lt_u64 vcc, s[4:5], s[6:7]| v_cndmask_b32 v0, 0, 1, vcc": lambda a, b, c: wide(a, b) < c,
    "v_cmp_lt_i64 vcc, s[4:5], s[6:7]| v_cndmask_b32 v0, 0, 1, vcc": lambda a, b, c: (
        signed(wide(a, b), 64) < c
    ),
}
for _table in (0x96, 0x6C, 0xE8, 0x1B, 0x45):
    VECTOR[f"v_bitop3_b32 v0, s4, s5, s6 bitop3:{_table}"] = lambda a, b, c, table=_table: sum(
        (table >> (4 * (a >> n & 1) + 2 * (b >> n & 1) + (c >> n & 1)) & 1) << n for n in range(32)
    )


@contextmanager
def reads_of(code, first):
    """Gives a function from three arguments to the address and mask of each LDS read, lane by lane."""
    text = f"k:\n{first}\ns_mov_b32 s7, 0\n{code}\ns_endpgm\n".replace("|", "\n")
    text += ".amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n.end_amdhsa_kernel\n"
    module = parse(Chunk(text, 1, language="amdgcn"))
    (function,) = module.functions()
    with term_scope():
        (target,) = module.targets_of(function, TargetOptions(("gfx950",), (64, 1, 1)))
        context = module.context(target.launches[0], None)
        pieces = [access.pieces[0] for access in build_graph(module, function, context).of[Access]]

        def evaluate(term, values):
            for symbol in symbols(term):
                if symbol not in values:  # a large term that was cut off
                    values[symbol] = evaluate(context.definitions[symbol][0][1].term, values)
            return substitute(term, values)

        def lanes(arguments):
            values = {
                each: signed(arguments[int(each.name[8:-1]) // 4])
                for each in context.inputs.values()
                if each.name.startswith("kernarg[")
            }
            terms = [evaluate(term, values) for piece in pieces for term in (piece.address, piece.mask)]
            return [(context.threads.array(term).ravel() & ONES).tolist() for term in terms]

        yield lanes


LOADED = "s_load_dwordx4 s[4:7], s[0:1], 0| s_waitcnt 0"


def samples(code):
    rng = random.Random(code)
    return [[rng.choice((*EDGES, rng.getrandbits(32))) for _ in range(3)] for _ in range(40)]


def constants(arguments):
    return "|".join(f"s_mov_b32 s{4 + n}, {value}" for n, value in enumerate(arguments))


@pytest.mark.parametrize("code", [*SCALAR, *VECTOR])
def test_an_instruction_on_constants_and_on_unknowns(code):
    probe = f"{code}| ds_read_b32 v9, v0"
    if code in SCALAR:
        probe = f"{code}| v_mov_b32 v0, s9| ds_read_b32 v9, v0| v_mov_b32 v0, src_scc| ds_read_b32 v9, v0"

    def expected(arguments):
        if code in VECTOR:
            return [VECTOR[code](*arguments) & ONES]
        value, scc = SCALAR[code](*arguments)
        return [value & ONES, int(bool(scc))]

    with reads_of(probe, LOADED) as lanes:
        for arguments in samples(code):
            assert [each[0] for each in lanes(arguments)[::2]] == expected(arguments), arguments
    for arguments in samples(code)[:8]:
        with reads_of(probe, constants(arguments)) as lanes:
            assert [each[0] for each in lanes(arguments)[::2]] == expected(arguments), arguments


class Wave:
    """Runs the instructions that `random_instruction` writes. A mask is a boolean for each lane."""

    def __init__(self, arguments):
        lanes = np.arange(64)
        self.state = {"exec": lanes >= 0, "vcc": lanes < 0, "s[10:11]": lanes < 0, "s[12:13]": lanes < 0}
        self.state |= {f"v{n}": lanes * (n + 1) for n in range(4)}
        self.state |= {f"s{4 + n}": value for n, value in enumerate(arguments)}

    def run(self, name, target, *sources):
        state, active = self.state, self.state["exec"]
        a, b, c = (*(state.get(each, each) for each in sources), None, None)[:3]
        logic = {"and": np.logical_and, "or": np.logical_or, "xor": np.not_equal, "andn2": np.greater}
        kind = name.split("_")[1]
        if "saveexec" in name:
            state[target], state["exec"] = active, logic[kind](a, active)
        elif name.startswith("s_"):
            state[target] = logic[kind](a, b)
        elif name.startswith("v_cmp"):
            state[target] = active & (a < b if "lt" in name else a == b)
        elif name == "v_readfirstlane_b32":
            state[target] = int(a[active.argmax()])
        elif name == "v_readlane_b32":
            state[target] = int(a[b])
        elif name == "v_writelane_b32":
            state[target] = np.where(np.arange(64) == b, a, state[target])
        else:
            state[target] = np.where(active, a + b if c is None else np.where(c, b, a), state[target])


def random_instruction(rng):
    def pick(*choices):
        return rng.choice(choices)

    vector, other, scalar = f"v{rng.randrange(4)}", f"v{rng.randrange(4)}", f"s{rng.randrange(4, 7)}"
    mask, masks = pick("vcc", "s[10:11]", "s[12:13]"), ("exec", "vcc", "s[10:11]", "s[12:13]")
    logic = pick("and", "or", "xor", "andn2")
    return pick(
        (pick("v_cmp_lt_i32", "v_cmp_eq_u32"), mask, pick(scalar, 40), vector),
        ("v_cmp_lt_i32", mask, vector, scalar),
        (f"s_{logic}_saveexec_b64", mask, pick(*masks[1:])),
        (f"s_{logic}_b64", pick(*masks), pick(*masks), pick(*masks)),
        ("v_add_u32", vector, pick(scalar, 3), other),
        ("v_cndmask_b32", vector, 7, other, mask),
        ("v_readfirstlane_b32", scalar, vector),
        ("v_readlane_b32", scalar, vector, pick(1, 40)),
        ("v_writelane_b32", vector, scalar, pick(1, 40)),
    )


@pytest.mark.parametrize("seed", range(60))
def test_masks_and_partial_writes(seed):
    rng = random.Random(seed)
    program = [random_instruction(rng) for _ in range(12)]
    lines = [f"v_mul_u32_u24 v{n}, {n + 1}, v0" for n in (1, 2, 3)]
    lines += [f"s_mov_b64 {mask}, 0" for mask in ("vcc", "s[10:11]", "s[12:13]")]
    lines += [f"{name} {', '.join(map(str, operands))}" for name, *operands in program]
    reads = [f"ds_read_b32 v9, v{n}" for n in range(4)]
    with reads_of("|".join([*lines, *reads, "s_mov_b64 exec, -1", *reads]), LOADED) as lanes:
        for _ in range(4):
            arguments = [rng.randrange(130) for _ in range(3)]
            wave, found = Wave(arguments), np.array(lanes(arguments))
            for instruction in program:
                wave.run(*instruction)
            registers, active = np.array([wave.state[f"v{n}"] for n in range(4)]), wave.state["exec"]
            assert (found[1] == active).all(), lines
            assert (found[0:8:2] == registers)[:, active].all(), lines
            assert (found[8::2] == registers).all(), lines


def test_the_cycle_in_which_a_loop_ends_fixes_the_slot_of_its_remainder():
    """A loop unrolled by 2 has run `pairs` times, and the ring has three slots."""
    with term_scope():
        pairs = floor_div(new_symbol("argument", "n").term, 2)
        cycles = new_symbol("cycle_count", "cycles", (0, inf)).term
        path = PathCondition({}).assume(constraint(sub(pairs, mul(cycles, 3)), 1, 1))
        slot = mod(mul(pairs, 2), 3)
        assert [n for n in range(3) if path.assume(constraint(slot, n, n))] == [2]
