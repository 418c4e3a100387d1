"""asynclint against the independent judge, and the judge against kernels whose answers are known."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, note, settings

from asynclint import api
from asynclint.checks.finding import FileResult, Finding, Kernel, Related, Witness
from asynclint.source.text import Location
from tests.judge import __main__ as campaign
from tests.judge import kernel as k
from tests.judge import stored, variants
from tests.judge.generate import FAMILIES, MIX, kernels, numbered_kernel, sample
from tests.judge.kernel import Barrier, Call, Fence, For, GlobalAccess, If, Mark, Op, Use, Var, Wait
from tests.judge.printer import print_kernel
from tests.judge.properties import FAILURES, IMPOSSIBLE, Case
from tests.judge.readback import read_back, unshared
from tests.judge.simulator import IllegalKernel, Inputs, simulate
from tests.judge.specimens import shrunk, specimen

needs_upstream = pytest.mark.skipif(not variants.HAS_UPSTREAM, reason="flydsl is not installed")
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def failures(kernel, spellings=()):
    case = Case(kernel)
    note(case.text)
    return [remark.detail for remark in case.judge(spellings) if remark.kind in FAILURES]


@settings(seeded, max_examples=150)
@given(kernels())
def test_no_race_is_missed_and_every_witness_replays(kernel):
    assert not failures(kernel)


@settings(seeded, max_examples=25)
@given(kernels())
def test_the_verdict_survives_renaming_and_reindenting(kernel):
    assert not failures(kernel, variants.TEXTUAL)


@needs_upstream
@settings(seeded, max_examples=25)
@given(kernels())
def test_the_verdict_survives_generic_form_and_lowering(kernel):
    assert not failures(kernel, variants.UPSTREAM)


# The simulator, on workgroups of two waves.

RING, SPARE = k.Ring("ring", 2, 128), k.Ring("spare", 1, 128)
TID, N, TRIP = k.Builtin("x"), Var("n"), Var("trip")
SIZE, WAVE = Var("size"), Var("wave")
FIRST_WAVE = Op("eq", WAVE, 0)
DRAIN = Wait("vm", 0)
BARE = Barrier("bare")


def kernel_of(*body, chip="gfx942", helper=()):
    size = k.WAVE_SIZE[chip]
    body = (k.Let("size", size), k.Let("wave", TID // size), *body)
    functions = (k.Function("helper", (), helper),)
    return k.Kernel(chip, (2 * size, 1, 1), (RING, SPARE), body, (("n", 64),), ("held",), functions)


def fill(kind="async", slot=0, ring=RING):
    """Each wave fills its own part of a slot."""
    return k.Transfer(kind, k.Row(ring, slot), WAVE * SIZE, column=TID)


def lanes(mask=None):
    return k.Transfer("lanes", k.Row(RING, 0), TID, column=TID, mask=mask)


def tensor(kind="tensor"):
    return k.Transfer(kind, k.Row(RING, 0), WAVE * SIZE, WAVE, width=32)


def own(slot=0, into=None):
    return k.Read(k.Row(RING, slot), TID, into=into)


def foreign(slot=0, into=None):
    return k.Read(k.Row(RING, slot), TID ^ SIZE, into=into)


def store(index=TID, value=None, ring=RING):
    return k.Store(k.Row(ring, 0), index, value=value)


def on_gfx1250(*body):
    return kernel_of(*body, chip="gfx1250")


def double_buffer(count):
    step = (fill(slot=(TRIP + 1) % 2), Mark(), Wait("mark", count), BARE, foreign(TRIP % 2), BARE)
    return kernel_of(fill(), Mark(), For("trip", 0, N, 1, step))


def handover(*producer):
    consumer = (k.Signal("await"), foreign())
    return kernel_of(If(FIRST_WAVE, (k.Signal("clear"),)), Barrier(), If(FIRST_WAVE, producer, consumer))


def waits_unless_changed(offset):
    change = k.StoreField(k.Narrow(1, 8), WAVE * 8 + offset, 8)
    wait = If(Op("eq", Var("field"), 0, 16), (DRAIN,))
    return kernel_of(fill(), change, k.LoadField("field", WAVE * 8, 16), wait, own())


# Each pair is a clean kernel, and a racy one that differs in the fact named.
PAIRS = {
    "a wait completes only marked transfers": (
        kernel_of(fill(), Mark(), Wait("mark", 0), own()),
        kernel_of(Mark(), fill(), Wait("mark", 0), own()),
    ),
    "an empty mark counts": (
        kernel_of(fill(), Mark(), Mark(), Wait("mark", 1), own()),
        kernel_of(fill(), Mark(), Wait("mark", 1), own()),
    ),
    "the wait comes before the barrier": (
        kernel_of(fill(), DRAIN, Barrier(), foreign()),
        kernel_of(fill(), Barrier(), DRAIN, foreign()),
    ),
    "a global access is one tick": (
        kernel_of(fill(), GlobalAccess(), GlobalAccess(store=True), Wait("vm", 2), own()),
        kernel_of(fill(), GlobalAccess(), Wait("vm", 2), own()),
    ),
    "marks do not complete non-async DMA": (
        kernel_of(fill(), Mark(), Wait("mark", 0), BARE, foreign()),
        kernel_of(fill("sync"), Mark(), Wait("mark", 0), BARE, foreign()),
    ),
    "a DS op waits for non-async DMA into its allocation": (
        kernel_of(fill("sync"), own(1), BARE, foreign()),
        kernel_of(fill("sync"), store(ring=SPARE), BARE, foreign()),
    ),
    "a release fence drains non-async DMA": (
        kernel_of(fill("sync"), Fence("release"), BARE, foreign()),
        kernel_of(fill("sync"), Fence("acquire"), BARE, foreign()),
    ),
    "that drain retires older async DMA only": (
        kernel_of(fill(), fill("sync", ring=SPARE), Barrier(), foreign()),
        kernel_of(fill("sync", ring=SPARE), fill(), Barrier(), foreign()),
    ),
    "a bare barrier drains no read": (
        kernel_of(foreign(into="held"), Barrier(), fill()),
        kernel_of(foreign(into="held"), BARE, fill()),
    ),
    "a read ends at a use of its own value": (
        kernel_of(own(into="held"), Use("held"), fill()),
        kernel_of(own(into="held"), own(1), fill()),
    ),
    "a store of the value is a use": (
        kernel_of(own(into="held"), store(value="held", ring=SPARE), fill()),
        kernel_of(own(into="held"), store(ring=SPARE), fill()),
    ),
    "stores race with other waves' reads, not with stores": (
        kernel_of(fill(slot=1), store(), store(TID ^ SIZE)),
        kernel_of(fill(slot=1), store(), foreign()),
    ),
    "a callee's marks do not cover its caller's transfers": (
        kernel_of(Call("helper"), own(), helper=(fill(), Mark(), Wait("mark", 0))),
        kernel_of(fill(), Call("helper"), own(), helper=(Mark(), Wait("mark", 0))),
    ),
    "a callee's marks do not count in its caller": (
        kernel_of(Call("helper"), Mark(), Wait("mark", 0), own(), helper=(fill(),)),
        kernel_of(Call("helper"), Wait("mark", 0), own(), helper=(fill(), Mark())),
    ),
    "exit completes reads but not transfers": (
        kernel_of(If(FIRST_WAVE, (foreign(into="held"),), (BARE, fill()))),
        kernel_of(If(FIRST_WAVE, (fill(),), (BARE, foreign()))),
    ),
    "barriers pair by count": (
        kernel_of(If(FIRST_WAVE, (fill(), DRAIN, BARE, BARE), (BARE, foreign(), BARE))),
        kernel_of(If(FIRST_WAVE, (fill(), BARE, DRAIN, BARE), (BARE, foreign(), BARE))),
    ),
    "waves may duplicate a transfer": (
        kernel_of(k.Transfer("async", k.Row(RING, 0), 0, column=TID % 64)),
        kernel_of(k.Transfer("async", k.Row(RING, 0), 0, column=TID)),
    ),
    "but only within an iteration": tuple(
        kernel_of(For("trip", 0, 3, 1, (k.Transfer("async", k.Row(RING, 0), 0), DRAIN, *barrier)))
        for barrier in ([BARE], [])
    ),
    "masked lanes write nothing": (
        on_gfx1250(lanes(TID < 40), If(TID >= 40, (store(),))),
        on_gfx1250(lanes(TID < 41), If(TID >= 40, (store(),))),
    ),
    "each family has its counter": (
        on_gfx1250(tensor(), Wait("tensor", 0), own()),
        on_gfx1250(tensor(), Wait("async", 0), Wait("vm", 0), own()),
    ),
    "a transfer out of LDS reads until it completes": (
        on_gfx1250(tensor("tensor-store"), Wait("tensor", 0), store()),
        on_gfx1250(tensor("tensor-store"), Barrier(), store()),
    ),
    "a split barrier publishes what precedes its signal": (
        on_gfx1250(lanes(), Wait("async", 0), Barrier("split"), foreign()),
        on_gfx1250(lanes(), Barrier("split", (Wait("async", 0),)), foreign()),
    ),
    "known values wrap": tuple(
        kernel_of(fill(), own(k.Widen(Op("addi", k.Narrow(255, bits), 1, bits), bits) // 256))
        for bits in (16, 8)
    ),
    "a flag publishes what is complete": (
        handover(fill(), DRAIN, k.Signal("set")),
        handover(fill(), k.Signal("set"), DRAIN),
    ),
    "a store changes the loads that overlap it": (waits_unless_changed(2), waits_unless_changed(1)),
    "a generic pointer reaches LDS": tuple(
        kernel_of(fill(), k.Read(k.Advance(k.Generic(ring), 0), TID)) for ring in (None, RING)
    ),
    "each launch runs": tuple(
        replace(kernel_of(fill(), If(FIRST_WAVE, (DRAIN,)), own()), launches=sizes)
        for sizes in ((64,), (64, 128))
    ),
    "a double buffer keeps one tile in flight": (double_buffer(1), double_buffer(2)),
}


@pytest.mark.parametrize("fact", PAIRS)
def test_the_simulator_knows_that(fact):
    clean, racy = (simulate(kernel, Inputs({"n": 5}, {})) for kernel in PAIRS[fact])
    assert clean.finished and racy.finished
    assert not clean.races
    assert racy.races and not any(race.is_mild for race in racy.races)


# Each pair is safe as written, and only the first under the guaranteed model.
PINNED = {
    "a count": [(fill(), *pin, GlobalAccess(), Wait("vm", 1), own()) for pin in ([k.Pin()], [])],
    "one access for each pin": [
        (fill(), k.Pin(), GlobalAccess(), GlobalAccess(), Wait("vm", count), own()) for count in (1, 2)
    ],
    "a use": [(own(), *pin, fill()) for pin in ([k.Pin()], [])],
    "a stored use": [(own(), GlobalAccess(store), fill()) for store in (True, False)],
    "the backend's wait": [(fill("sync"), *wait, own()) for wait in ([DRAIN], [])],
}


@pytest.mark.parametrize("fact", PINNED)
def test_the_guaranteed_model_needs_a_pin(fact):
    def races(guaranteed):
        runs = (simulate(kernel_of(*body), Inputs({}, {}), guaranteed=guaranteed) for body in PINNED[fact])
        return [bool(run.races) for run in runs]

    assert (races(False), races(True)) == ([False, False], [False, True])


def test_only_non_async_dma_twice_in_one_wave_is_mild():
    def mildness(*body):
        return {race.is_mild for race in simulate(kernel_of(*body), Inputs({}, {})).races}

    assert mildness(fill("sync"), fill("sync")) == {True}
    assert mildness(fill("sync"), fill()) == {False}
    assert mildness(k.Transfer("sync", k.Row(RING, 0), 0, column=TID)) == {False}


@pytest.mark.parametrize("steps", range(60, 70))
def test_a_run_that_is_cut_short_shows_only_real_races(steps):
    inputs = Inputs({"n": 10**9}, {})
    assert simulate(double_buffer(1), inputs, steps)[:2] == ([], False)
    assert simulate(double_buffer(2), inputs, steps).races


@pytest.mark.parametrize(
    "statement", [If(TID < 5, (BARE,)), k.Transfer("async", k.Row(RING, 0), TID % 2), store(TID + 200)]
)
def test_the_simulator_refuses_other_faults(statement):
    with pytest.raises(IllegalKernel):
        simulate(kernel_of(statement), Inputs({}, {}))


# The properties, on checkers with set answers.

PLACE = Location(1, 1, 1, 2)
GUARDED_FILL, GUARDED_READ = fill(), own()
GUARDED = kernel_of(
    k.Assume(Op("ne", N, 6)),
    k.LoadFlag("flag", 2),
    GUARDED_FILL,
    For("trip", 0, N, 1, (If(Op("eq", TRIP, Var("flag")) & (TRIP > 0) & FIRST_WAVE, (GUARDED_READ,)),)),
)


def answering(*findings):
    return lambda text: FileResult("-", findings)


def kinds(kernel, check, spellings=()):
    return [remark.kind for remark in Case(kernel, check).judge(spellings)]


def place_of(kernel, access, shift=0):
    return PLACE._replace(line=Case(kernel).lines[access] + shift)


def claim(rule="read-before-wait", wave=0, n=4, flag=3, shift=0, level="error"):
    witness = Witness(wave, (), (("%n", n), ("%flags[+8]", flag)))
    related = (Related(place_of(GUARDED, GUARDED_FILL), "transfer", ""),)
    return Finding(rule, level, "", place_of(GUARDED, GUARDED_READ, shift), related=related, witness=witness)


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ([claim()], []),
        ([claim(n=10**9)], []),
        ([claim(n=3)], [IMPOSSIBLE]),
        ([claim(n=6)], [IMPOSSIBLE]),
        ([claim(flag=0)], [IMPOSSIBLE]),
        ([claim(flag=2**32 + 3)], [IMPOSSIBLE]),
        ([claim(wave=1)], [IMPOSSIBLE]),
        ([claim(shift=1)], ["missed", IMPOSSIBLE]),
        ([claim("conflicting-writes")], [IMPOSSIBLE]),
        ([claim()._replace(witness=None)], [IMPOSSIBLE]),
        ([claim(), claim("lds-out-of-bounds")], [IMPOSSIBLE]),
        ([claim(n=10**9, flag=10**8)], ["unconfirmed"]),
        ([], ["missed", "missed"]),
        ([claim()._replace(related=())], ["missed"]),
        ([claim(level="warning")], ["missed", "missed"]),
        ([claim("undecided", level="warning")], ["undecided"]),
        ([claim("fragile-wait", level="warning")], ["fragile"]),
        ([Finding("undecided", "warning", "", PLACE)], ["missed", "missed", "undecided"]),
        ([Finding("undecided", "warning", "`@kernel` is not fully checked", PLACE)], ["undecided"]),
        ([Finding("internal-error", "error", "", PLACE)], ["crash"]),
    ],
)
def test_answers_are_judged(findings, expected):
    assert kinds(GUARDED, answering(*findings)) == expected


def test_a_mild_race_needs_a_warning_and_is_no_error():
    first, second = fill("sync"), fill("sync")
    kernel = kernel_of(first, second)
    rest = {"related": (Related(place_of(kernel, first), "transfer", ""),), "witness": Witness(0, (), ())}
    warning = Finding("conflicting-writes", "warning", "", place_of(kernel, second), **rest)
    assert kinds(kernel, answering(warning)) == []
    assert kinds(kernel, answering()) == ["missed", "missed"]
    assert kinds(kernel, answering(warning._replace(level="error"))) == [IMPOSSIBLE]


PUBLISH = (GlobalAccess(True, TID + 512), Barrier(), GlobalAccess(False, (TID ^ SIZE) + 512))
REUSE_SOURCE = (fill(), DRAIN, GlobalAccess(True, TID, source=True))
LEANING = (fill(), GlobalAccess(), Wait("vm", 2), own())


@pytest.mark.parametrize(
    ("body", "old", "new", "reasons"),
    [
        (PUBLISH, "gpu.barrier", "amdgpu.lds_barrier", ["it adds a race"]),
        (PUBLISH, "gpu.barrier", "gpu.barrier\ngpu.barrier", []),
        (REUSE_SOURCE, "load(0)", "load(1)", ["it adds a race"]),
        (LEANING, "load(2)", "load(1)", ["it leaves a race in silence"]),
        (LEANING, "load(2)", "load(0)", []),
        (LEANING, "arith.addf", "arith.mulf", ["it changes more than synchronization"]),
    ],
)
def test_edits_are_judged(body, old, new, reasons):
    case = Case(kernel_of(*body), fix=lambda text: api.FixResult(text.replace(old, new), (), FileResult("-")))
    assert [remark.topic for remark in case.unsafe_edits()] == reasons
    assert case.is_edited


def test_a_verdict_that_depends_on_names_is_caught():
    def check(text):
        return FileResult("-", (), (Kernel("k", PLACE, (), 1, "proved" if "%ring" in text else "undecided"),))

    assert kinds(kernel_of(fill(), DRAIN, own()), check, variants.TEXTUAL) == ["disagreement"]


def test_a_specimen_is_small_and_its_comment_names_the_right_lines():
    case = Case(double_buffer(2), answering())
    smaller = Case(shrunk(case, case.judge()[0], (), seconds=10), case.check)
    assert len(smaller.text) < len(case.text)
    lines = specimen("title", smaller, ()).splitlines()
    race = next(line for line in lines if " against " in line)
    for number in (part.split()[0] for part in race.split("line ")[1:]):
        assert "%ring[" in lines[int(number) - 1]


@pytest.mark.parametrize(("check", "kind"), [(answering(), "missed"), (lambda text: 1 / 0, "crash")])
def test_a_campaign_counts_and_keeps_failures(check, kind, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(campaign, "check_text", check)
    options = ["--variants-every", "0", "--edits-every", "0", "--keep", str(tmp_path)]
    assert campaign.main(["--kernels", "6", *options]) == 1
    numbers = [row.split()[2] for row in capsys.readouterr().out.splitlines() if row.startswith(f"{kind}:")]
    assert numbers
    kept = {f"{kind}-0-{number}.{suffix}" for number in numbers for suffix in ("mlir", "kernel")}
    assert {path.name for path in tmp_path.iterdir()} == kept


def test_a_campaign_writes_its_kernels(tmp_path):
    assert campaign.main(["--kernels", "3", "--write", str(tmp_path)]) == 0
    texts = {print_kernel(numbered_kernel(0, number, MIX)).text for number in range(3)}
    assert {path.read_text() for path in tmp_path.iterdir()} == texts


# The generator.


@pytest.fixture(scope="module")
def cases():
    return [Case(numbered_kernel(0, number, MIX)) for number in range(2400)]


def features(kernel):
    nodes = list(k.walk((kernel.body, kernel.functions)))

    def every(kind):
        return [node for node in nodes if isinstance(node, kind)]

    def mentions(expr, stem):
        return any(isinstance(node, Var) and node.name.startswith(stem) for node in k.walk(expr))

    loops, conditions = every(For | k.While), [branch.condition for branch in every(If)]
    counters = {wait.counter for wait in every(Wait)} - {"ds"}
    return {
        "nested loops": any(isinstance(s, For | k.While) for loop in loops for s in k.statements(loop.body)),
        "a loaded trip count": any(mentions(loop.stop, ("flag", "trips")) for loop in every(For)),
        "a loaded exit condition": any(mentions(loop.condition, "flag") for loop in every(k.While)),
        "wave-dependent branches": any(mentions(condition, "wave") for condition in conditions),
        "lane-dependent branches": any(mentions(condition, ("lane", "tid")) for condition in conditions),
        "mask operands": any(transfer.mask for transfer in every(k.Transfer)),
        "several rings in one pool": len(kernel.rings) > len(kernel.allocations),
        "counters and marks": "mark" in counters and len(counters) > 1,
        "calls": bool(every(Call)),
        "2-D blocks": kernel.block[1] > 1 and kernel.block[2] == 1,
        "3-D blocks": min(kernel.block) > 1,
        "partial waves": kernel.threads % k.WAVE_SIZE[kernel.chip] != 0,
        **{family: kernel.family == family for family in FAMILIES if family != "ordering"},
        "wrap-around": any(op.bits < 64 for op in every(Op)),
        **{kind: any(transfer.kind == kind for transfer in every(k.Transfer)) for kind in k.COUNTER},
    }


def test_every_feature_occurs_in_racy_and_in_clean_kernels(cases):
    seen = Counter()
    for case in cases:
        seen.update({(name, bool(case.races)): int(has) for name, has in features(case.kernel).items()})
    assert [key for key, count in seen.items() if not count] == []


def test_about_half_of_the_kernels_are_racy(cases):
    assert 0.4 < sum(bool(case.sampled(guaranteed=True)) for case in cases) / len(cases) < 0.6


def test_a_kernel_survives_its_file_and_its_text(cases, tmp_path):
    for case in cases[:100]:
        (path := tmp_path / "stored.kernel").write_text(stored.dump(case.kernel))
        assert print_kernel(stored.load(path)).text == case.text
        kernel = unshared(case.kernel)
        runs = [simulate(each, case.samples[0]) for each in (kernel, read_back(kernel, case.text))]
        assert runs[0] == runs[1]


def test_kernels_are_legal_on_odd_inputs(cases):
    for case in cases:
        for inputs in (sample(-3, -1, -7, [-2, 1, -1]), sample(2**31 - 1, 2**20, 2**31 - 1, [2**30] * 4)):
            simulate(case.kernel, inputs, steps=200)


@needs_upstream
def test_upstream_accepts_the_kernels_and_their_variants(cases):
    for case in cases[:60]:
        for spelling in variants.AVAILABLE:
            variants.upstream(spelling(case.text, case.kernel.chip))


@pytest.mark.parametrize("path", sorted(stored.REGRESSIONS.glob("*.kernel")), ids=lambda path: path.stem)
def test_hard_kernels_are_judged_rightly(path):
    kinds = {remark.kind for remark in Case(stored.load(path)).judge()} - {"fragile"}
    assert kinds == ({"undecided"} if path.stem.startswith("undecided-") else set())


def test_a_warning_does_not_hide_a_race_that_has_no_witness():
    result = Case(stored.load(stored.REGRESSIONS / "undecided-beside-a-warning.kernel")).result
    assert {"conflicting-writes", "undecided"} <= {each.rule for each in result.findings}
