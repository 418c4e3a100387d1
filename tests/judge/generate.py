"""Random kernels, about half of them free of races, and the inputs that they are tried on."""

from random import Random

from hypothesis import strategies as st

from . import kernel as k
from .conditions import EDGES
from .edits import perturb
from .parts import Dice, Workgroup
from .pipelines import pipeline_kernel
from .probes import PROBES, Probe
from .scrambles import scrambled_kernel
from .simulator import Inputs
from .staging import STAGINGS


def sample(n, m, limit, flags):
    return Inputs({"n": n, "m": m, "limit": limit}, dict(enumerate(map(int, flags))))


SAMPLES = (
    sample(4, 2, 1000, "2131213121312"),
    sample(7, 1, 40, "4011010011101"),
    sample(0, 1, 0, ""),
    sample(1, 3, 70, "0502100110010"),
    sample(2, 0, 5, "1260001000100"),
    sample(3, 3, 0, "3005110101011"),
    sample(5, 2, 17, ""),
    sample(10, 1, 1000, "7777111111111"),
)


# For kernels that look at the bits of %word or of %fields.
EDGE_SAMPLES = tuple(
    Inputs({"word": word}, {}, word.to_bytes(8, "little", signed=True)[:4] * 64) for word in EDGES
)
FAMILIES = ("pipelines", "scrambles", *PROBES)
LONG_MIX = (*["pipelines"] * 3, "scrambles")
# A pipeline takes the analysis some thirty times as long as a probe.
MIX = LONG_MIX + 2 * (*PROBES, *PROBES, *["values"] * 4, "fields", "counts")


def samples_for(kernel):
    if "word" in dict(kernel.arguments):
        return EDGE_SAMPLES
    if k.every(kernel, k.Signal):
        return SAMPLES[0], SAMPLES[0]._replace(peek_sees_flag=True)
    return SAMPLES if kernel.family in ("pipelines", "scrambles", "pointers", *STAGINGS) else SAMPLES[:1]


def build(dice, mix=MIX):
    group, family = Workgroup(dice), dice.pick(*mix)
    if family in STAGINGS:
        return STAGINGS[family](group)
    if family in PROBES:
        return PROBES[family](Probe(group, family))
    if family == "scrambles":
        kernel, slips = scrambled_kernel(group, SAMPLES[:2]), dice.pick(0, 0, 1)
    else:
        kernel, slips = pipeline_kernel(group), dice.pick(0, 1, 1, 1, 1, 2, 2, 2)
    for _ in range(slips):
        kernel = perturb(group, kernel)
    return kernel


def numbered_kernel(seed, number, mix=LONG_MIX):
    """The same kernel in any process, so that a campaign can be split up and repeated in part."""
    return build(Dice(Random(f"{seed}/{number}").randrange), mix)


@st.composite
def kernels(draw):
    return build(Dice(lambda bound: draw(st.integers(0, bound - 1))))
