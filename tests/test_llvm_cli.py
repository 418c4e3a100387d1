"""The commands, on LLVM IR."""

import pytest

from asynclint.report.formats import FORMATS
from tests.test_llvm import BODY_LINE, DEBUG, READ, module

RACY = module(f"{READ}, !dbg !4", tail=DEBUG)


def test_folders_and_standard_input_are_read(project):
    project.write("cache/a.ll", RACY)
    project.write("cache/b.LLIR", RACY)
    assert sorted(project.files("cache")) == ["cache/a.ll", "cache/b.LLIR"]
    assert project.rules("-", stdin=RACY) == ["read-before-wait"]


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_points_at_the_source(project, form):
    project.write("k.ll", RACY)
    project.write("k.hip", "void k() {\n  load_it();\n}\n")
    done = project.run("check", "--source-locations", "--format", form, "k.ll")
    assert done.returncode == 1
    assert "read-before-wait" in done.stdout
    assert "k.hip" in done.stdout


def test_a_baseline_outlasts_new_numbers_and_debug_information(project):
    project.write("k.ll", module(READ.replace("%value", "%7")))
    project.run("check", "--write-baseline", "known.json", "k.ll")
    project.write("k.ll", "\n" + RACY.replace("%value", "%12"))
    assert project.run("check", "--baseline", "known.json", "k.ll").returncode == 0
    project.write("k.ll", module("store i32 0, ptr addrspace(3) @tile"))
    assert project.run("check", "--baseline", "known.json", "k.ll").returncode == 1


def test_a_timeline_is_drawn(project):
    project.write("k.ll", RACY)
    done = project.run("timeline", "k.ll")
    assert "global.load.async.lds" in done.stdout
    assert f"line {BODY_LINE}" in done.stdout


def test_bitcode_is_refused_with_the_command_that_helps(project):
    project.write("k.bc", b"BC\xc0\xde\x35\x14\x00\x00")
    done = project.run("check", "k.bc")
    assert done.returncode == 2
    assert "llvm-dis" in done.stderr
