"""Pass logs, through the installed command."""

import gzip

import pytest

from asynclint.api import check_text
from asynclint.project.plan import Plan
from asynclint.project.settings import Layer, settle

BEFORE_TRANSFERS = "func.func @k() { return }\n"


def log(**dumps):
    return "".join(f"// -----// IR Dump After {name} //----- //\n{text}\n" for name, text in dumps.items())


def opaque(kernel):
    """The kernel, with an op that nothing is known of."""
    return kernel.replace("%v = memref.load %tile[%tid] : !lds", '%v = "new.op"(%tile) : (!lds) -> f32')


def summary(project, text):
    return [
        (f["rule"], f["level"], f["message"].rpartition(" (")[2]) for f in project.findings("-", stdin=text)
    ]


def test_a_hazard_is_reported_once_from_the_pass_that_brought_it(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    text = log(Start=BEFORE_TRANSFERS, Good=good, Breaks=bad, Same=bad, Renames=bad.replace("%tile", "%9"))
    project.write("passes.log.gz", gzip.compress(f"remark: compiling\n{text}".encode()))
    (file,) = project.files("passes.log.gz").values()
    (finding,) = file["findings"]
    assert finding["message"].endswith("(first seen after pass Breaks)")
    assert finding["location"]["line"] == 36
    assert [kernel["verdict"] for kernel in file["kernels"]] == ["faulty"]


def test_a_gzipped_log_comes_on_standard_input(project):
    text = log(Good=project.kernel(), Breaks=project.kernel(racy=True))
    assert summary(project, gzip.compress(text.encode())) == [
        ("read-before-wait", "error", "first seen after pass Breaks)")
    ]


def test_what_a_later_pass_mends_is_a_note(project):
    text = log(Early=project.kernel(racy=True), Mends=project.kernel())
    assert summary(project, text) == [
        ("read-before-wait", "note", "mended later: first seen after pass Early, gone after pass Mends)")
    ]
    assert project.run("check", "-", stdin=text).returncode == 0


def test_a_hazard_that_returns_names_its_second_coming(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    remark = "first seen after pass C, whose dump repeats this one)"
    assert ("read-before-wait", "error", remark) in summary(project, log(A=bad, B=good, C=bad))


@pytest.mark.parametrize("spoil", [opaque, lambda kernel: kernel + "]"], ids=["unknown op", "syntax"])
def test_only_the_last_dump_must_be_analysable(project, spoil):
    good = project.kernel()
    ((_, level, remark),) = summary(project, log(Early=spoil(good), Late=good))
    assert (level, remark.partition(":")[0]) == ("note", "too early to analyse")
    assert project.run("check", "-", stdin=log(Early=good, Late=spoil(good))).returncode == 1


def test_an_undecided_dump_mends_nothing(project):
    bad = project.kernel(racy=True)
    assert ("read-before-wait", "error", "first seen after pass A)") in summary(
        project, log(A=bad, B=opaque(bad), C=bad)
    )
    assert summary(project, log(A=bad, B=opaque(bad)))[0][:2] == ("read-before-wait", "error")


def test_another_function_or_compilation_mends_nothing(project):
    bad, expected = project.kernel(racy=True), [("read-before-wait", "error", "first seen after pass A)")]
    assert summary(project, log(A=bad, B=project.kernel(name="other"))) == expected
    assert summary(project, log(A=bad, Again=BEFORE_TRANSFERS, B=project.kernel())) == expected


def test_a_kernel_that_gets_its_transfers_later_has_one_verdict(project):
    idle = "func.func @{}() attributes {{gpu.kernel}} {{ return }}\n".format
    first = project.kernel() + idle("late") + idle("never")
    text = log(A=first, B=idle("late") + idle("never"), C=project.kernel(name="late") + idle("never"))
    kernels = project.files("-", stdin=text)["-"]["kernels"]
    assert [(kernel["name"], kernel["verdict"]) for kernel in kernels] == [
        ("k", "proved"),
        ("late", "proved"),
        ("never", "no-transfers"),
    ]


def test_a_function_takes_its_target_from_earlier_dumps(project):
    outer = 'x.variant <arch = "gfx90a"> {{ func.func @{}() attributes {{workgroup_size = [{}, 1, 1]}} }}\n'
    bare = project.kernel(chip=None, threads=None)
    text = log(Module=outer.format("k", 64), Other=outer.format("other", 128), Function=bare)
    file = project.files("-", stdin=text)["-"]
    assert file["findings"] == []
    assert [(kernel["chipsets"], kernel["verdict"]) for kernel in file["kernels"]] == [(["gfx90a"], "proved")]


@pytest.mark.parametrize(
    ("banner", "words"),
    [
        ("After CSE (cse) ('func.func' operation: @k)", "after pass CSE [cse]"),
        ("After mlir::iree::FoldPass: iree-fold{a=1 b=2}", "after pass FoldPass [iree-fold]"),
        (
            "Before (anonymous namespace)::Lower: lower ('builtin.module' operation)",
            "before pass Lower [lower]",
        ),
    ],
)
def test_banners(project, banner, words):
    text = f"{log(A=BEFORE_TRANSFERS)}// -----// IR Dump {banner} //----- //\n{project.kernel(racy=True)}"
    assert project.findings("-", stdin=text)[0]["message"].endswith(f"(first seen {words})")


def test_repeats_are_checked_once(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    plan = Plan("-", log(Start=BEFORE_TRANSFERS, A=good, B=good, C=bad, D=good), settle([], Layer()))
    assert [task.chunk.banner.split()[1] for task in plan.tasks] == ["A", "C"]


def levels(*dumps):
    """Of the findings in a log of (pass, text) pairs, in which a pass may recur."""
    text = "".join(log(**{name: text}) for name, text in dumps)
    return [(finding.rule, finding.level) for finding in check_text(text).findings]


RACE, MENDED = [("read-before-wait", "error")], [("read-before-wait", "note")]
EARLY = "func.func @k() {\n  iree_gpu.async_dma\n  return\n}\n"


def without_module(kernel):
    lines = kernel.splitlines(keepends=True)
    return "".join(lines[:2] + lines[3:-1])


def generic_module(kernel, name):
    lines = kernel.splitlines(keepends=True)
    end = f'}}) {{sym_name = "{name}", targets = [#rocdl.target<chip = "gfx942">]}} : () -> ()\n'
    return "".join([*lines[:2], '"gpu.module"() ({\n', *lines[3:-1], end])


def test_a_namesake_mends_nothing(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    assert levels(("A", bad), ("B", good.replace("@m", "@n"))) == RACE
    assert levels(("A", bad), ("B", project.kernel(chip="gfx950"))) == RACE
    assert levels(("A", generic_module(bad, "m")), ("B", generic_module(good, "n"))) == RACE
    assert levels(("A", generic_module(bad, "m")), ("B", generic_module(good, "m"))) == MENDED


def test_namesakes_in_one_dump_are_followed_apart(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    other = good[good.index("gpu.module") :].replace("@m", "@n")
    assert levels(("A", bad + other), ("B", good.replace("@m", "@n"))) == RACE
    assert levels(("A", bad + other), ("B", good + other)) == MENDED
    assert levels(("A", bad + other), ("B", without_module(good))) == RACE  # it may be either
    assert levels(("A", bad), ("B", without_module(good))) == MENDED


def test_a_later_compilation_mends_nothing(project):
    good, bad = project.kernel(), project.kernel(racy=True)
    assert levels(("A", bad), ("A", good)) == RACE
    assert levels(("A", good), ("B", bad), ("A", good), ("B", good)) == RACE
    assert levels(("A", bad), ("B", EARLY), ("C", good)) == RACE
    assert levels(("A", good), ("B", bad), ("C", bad), ("B", good)) == MENDED


def test_a_pass_that_dumps_the_module_for_each_function_reports_a_race_once(project):
    bad = project.kernel(racy=True)
    other = "gpu.module @n {{\n  func.func @other() {{ {} }}\n}}\n".format
    assert levels(("A", bad + other("x.y")), ("A", bad + other("return"))) == RACE
    renamed, lowered = bad.replace("%tid", "%t"), other("").replace("func.func", "llvm.func")
    assert levels(("A", bad + other("return")), ("A", renamed + lowered)) == RACE
    assert levels(("A", bad + other("return")), ("A", project.kernel() + lowered)) == RACE


def test_a_declaration_mends_nothing(project):
    later = project.kernel(name="other").replace("  gpu.func", "  func.func private @k()\n  gpu.func")
    assert levels(("A", project.kernel(racy=True)), ("B", later)) == RACE


def test_a_dump_that_does_not_parse_is_not_excused_by_another_kernel(project):
    good, other = project.kernel(), project.kernel(name="other")
    cut = good[: good.index("rocdl.wait")]
    for spoiled in (
        cut,
        f"{good}in.mlir:3:1: warning: padded\n  ^\n",
        other + cut[cut.index("gpu.module") :],
    ):
        assert set(levels(("A", spoiled), ("B", other))) == {("syntax-error", "error")}
    assert levels(("A", cut), ("B", good)) == [("syntax-error", "note")]


def test_an_unread_stage_counts_only_if_it_is_the_last(project):
    assert levels(("A", EARLY), ("A", EARLY), ("A", project.kernel())) == []
    assert levels(("A", BEFORE_TRANSFERS), ("B", EARLY)) == [("undecided", "warning")]
    assert levels(("A", EARLY), ("B", project.kernel(name="other"))) == [("undecided", "warning")]
