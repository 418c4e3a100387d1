"""Pass logs, through the installed command."""

import gzip

import pytest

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
