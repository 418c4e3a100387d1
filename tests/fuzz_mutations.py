"""Ways to damage MLIR text. Each takes a random source and a text, and gives another text."""

import re

_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|[%^@#!]?[\w$.]+|->|\S')
_NUMBER = re.compile(r"(?<![\w%#.^])-?\d+|(?<=\dx)\d+")
_VALUE = re.compile(r"%[\w$.]+(?:#\d+)?")
_LABEL = re.compile(r"\^\w+")
_OP = re.compile(r"(?<![\w#!@%.])[a-z_]+\.[a-z][\w.]*")
_TYPE = re.compile(
    r"(?:memref|vector|!llvm\.\w+)<(?:[^<>]|<[^<>]*>)*>|![\w.]+|\bindex\b|(?:\b|(?<=x))b?[if]\d+\b"
)
_BRACKET = re.compile(r'[][(){}<>"]')
_GROUP = re.compile(r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}|<[^<>]*>")
_ENTRY = re.compile(r",[^][(){}<>,:\n]+")

_NUMBERS = (
    *(0, 0, 1, 1, -1, 2, 3, 5, 7, 31, 33, 63, 64, 65, 255, 1023, 1025, 65535, 65536, 10**6, -(10**6)),
    *(
        2**31 - 1,
        2**31,
        -(2**31),
        2**32,
        2**40,
        2**63 - 1,
        -(2**63),
        2**63,
        2**64,
        10**29,
        10**39,
        "9" * 5000,
    ),
    *("?", "1.5", "0x7fffffff", "true", "٣", "²"),
)
_TYPES = (
    *(
        "i0",
        "i1",
        "i3",
        "i8",
        "i32",
        "i64",
        "i128",
        "i16777215",
        "index",
        "f16",
        "f64",
        "f4E2M1FN",
        "none",
        "()",
    ),
    *(
        "vector<0xf32>",
        "vector<f32>",
        "vector<1xi32>",
        "vector<4xi32>",
        "vector<[4]xf32>",
        "vector<2x2xindex>",
    ),
    *("vector<1000000000xi32>", "vector<65536x65536xi1>", "tensor<4xf32>", "complex<f32>", "(i32, i32)"),
    *("memref<f32, 3>", "memref<0xf32, 3>", "memref<?x?xf16, 3>", "memref<*xf32, 3>", "memref<64xi0, 3>"),
    *("memref<8x8xf32, strided<[-8, 0], offset: ?>, 3>", "memref<4xvector<4xf32>, 3>", "memref<?xf32>"),
    *("memref<4x4xf32, affine_map<(d0) -> (d0 mod 2)>, 3>", "memref<99999999999x99999999999xf32, 3>"),
    *("!llvm.ptr", "!llvm.ptr<3>", "!llvm.ptr<8>", "!llvm.struct<()>", "!llvm.struct<(ptr<3>, i32)>"),
    *("!llvm.array<0 x i8>", "!llvm.array<4000000000 x i32>", "!amdgpu.tdm_descriptor", "!other.type"),
)
_STRAYS = (*'()[]{}<>"%^@#!:,=-?*\\\0é', "->", "//", "{-#", "#-}", "loc(", "to", "return", "\n// -----\n")


def replace(rng, text, pattern, new):
    """Replaces one match. `new` is given that match's text, and the texts of all."""
    matches = list(pattern.finditer(text))
    if not matches:
        return text
    match = rng.choice(matches)
    return text[: match.start()] + str(new(match[0], [each[0] for each in matches])) + text[match.end() :]


def token(rng, text):
    def new(old, others):
        other, stray = rng.choice(others), rng.choice(_STRAYS)
        return rng.choice(("", "", f"{old} {old}", other, f"{old} {other}", stray, f"{old} {stray}"))

    return replace(rng, text, _TOKEN, new)


def line(rng, text):
    lines = text.split("\n")
    here, there = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.randrange(6):
        case 0:
            del lines[here]
        case 1:
            lines.insert(there, lines[here])
        case 2:
            lines.insert(there, lines.pop(here))
        case 3:
            lines[here], lines[there] = lines[there], lines[here]
        case 4:
            lines[here] = lines[here][: rng.randint(0, len(lines[here]))]
        case _:
            del lines[here : here + rng.choice((2, 5, len(lines)))]
    return "\n".join(lines)


def number(rng, text):
    def new(old, _):
        near = rng.choice((1, -1, 2, 64)) + int(old) if len(old) < 50 else 0
        return near if rng.random() < 0.2 else rng.choice(_NUMBERS)

    return replace(rng, text, _NUMBER, new)


def type_(rng, text):
    return replace(rng, text, _TYPE, lambda _, others: rng.choice(rng.choice((_TYPES, _TYPES, others))))


def bracket(rng, text):
    if rng.random() < 0.5:
        return replace(rng, text, _BRACKET, lambda old, others: rng.choice(("", old * 2, rng.choice(others))))

    def new(old, others):
        return rng.choice(("", old[0] + old[-1], old[1:-1], old[0] + old + old[-1], rng.choice(others)))

    return replace(rng, text, _GROUP, new)


def entry(rng, text):
    """A list gets longer or shorter."""
    return replace(rng, text, _ENTRY, lambda old, _: old * rng.choice((0, 2, 5)))


def name(rng, text):
    """A value, a block or an op gets the name of another."""
    pattern = rng.choice((_VALUE, _VALUE, _OP, _OP, _LABEL))
    return replace(rng, text, pattern, lambda _, others: rng.choice(others))


def graft(rng, text, donor):
    """An op of another file comes in, with its name alone or with operands from this one."""
    if rng.random() < 0.5:
        return replace(rng, text, _OP, lambda old, _: rng.choice(_OP.findall(donor) or [old]))
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    values = _VALUE.findall("\n".join(lines[:at])) or ["%0"]
    lines.insert(at, _VALUE.sub(lambda _: rng.choice(values), rng.choice(donor.split("\n"))))
    return "\n".join(lines)


def mutate(rng, text, donor):
    for _ in range(rng.choice((1, 1, 1, 2, 2, 4))):
        way = rng.choice(
            (token, token, line, number, number, type_, type_, bracket, entry, name, name, graft)
        )
        text = graft(rng, text, donor) if way is graft else way(rng, text)
    return text
