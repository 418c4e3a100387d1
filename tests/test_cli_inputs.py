"""Which files are checked, and how they are read."""

import gzip
import json
import os
import resource
import zlib

import pytest

from asynclint.project.reading import MAX_BYTES
from tests.test_cli_packaging import run_action

EMPTY = "module {}\n"


def populate(project, *names):
    for name in names:
        project.write(name, EMPTY)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("  ", "\t").rstrip().encode(),
        lambda text: text.replace("asyncmark\n", "asyncmark // 待つ\u2028\x0c انتظر\n").encode(),
        lambda text: text.encode().replace(b"asyncmark\n", b"asyncmark // caf\xe9 \xff\n"),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["crlf", "cr", "bom", "tabs", "scripts", "latin-1", "gzip"],
)
def test_encodings_give_the_same_finding(project, encode):
    data = encode(project.kernel(racy=True))
    project.write("k.mlir", data)
    found = project.findings("k.mlir", "-", stdin=data)
    assert [(f["rule"], f["location"]["line"]) for f in found] == [("read-before-wait", 12)] * 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ML\xefR\x0d\x00", "is MLIR bytecode; convert it to text with `mlir-opt"),
        (gzip.compress(b"ML\xefR\x0d\x00", mtime=0), "is MLIR bytecode"),
        (EMPTY.encode("utf-16"), "is UTF-16"),
        (b"\x7fELF\x02\x01\x01\x00", "is a code object; give what `llvm-objdump"),
        (b"\x01\x02\x00\x03", "is binary"),
        (b"\x28\xb5\x2f\xfd\x04\x58", "is compressed, but not with gzip"),
        (gzip.compress(EMPTY.encode(), mtime=0)[:-6], "is a damaged gzip file"),
    ],
    ids=["bytecode", "gzipped bytecode", "utf-16", "elf", "binary", "zstd", "cut gzip"],
)
def test_what_is_not_text_is_refused(project, data, message):
    project.write("k.mlir", data)
    done = project.run("check", ".")
    assert done.returncode == 2
    assert f"k.mlir {message}" in done.stderr


def test_size_limits_refuse_in_little_memory(project):
    os.truncate(project.write("large.mlir", EMPTY), MAX_BYTES + 1)
    member = zlib.compress(b" " * (MAX_BYTES // 32), wbits=31)
    project.write("packed.mlir", member * 33)
    done = project.run(
        "check", ".", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 << 20,) * 2)
    )
    assert done.returncode == 2
    assert "large.mlir is larger than the limit of 512 MiB" in done.stderr
    assert "packed.mlir expands past the limit of 512 MiB" in done.stderr


def test_folders_are_searched_in_order_and_each_file_once(project):
    populate(project, "b.mlir", "a dir/ядро 核.mlir", "a dir/notes.txt", ".venv/x.mlir", "-c.mlir")
    (project.root / "a dir/loop").symlink_to(project.root)
    (project.root / "same.mlir").symlink_to("b.mlir")
    os.mkfifo(project.root / "fifo.mlir")
    assert list(project.files(".", "./b.mlir")) == ["-c.mlir", "a dir/ядро 核.mlir", "b.mlir"]
    assert list(project.files("--", "-c.mlir", "a dir/notes.txt")) == ["-c.mlir", "a dir/notes.txt"]


def test_broken_links_are_named(project):
    populate(project, "k.mlir")
    (project.root / "loop.mlir").symlink_to("loop.mlir")
    (project.root / "dangling.mlir").symlink_to("gone")
    done = project.run("check", ".")
    assert done.returncode == 2
    for words in ("Checked 1 file", "loop.mlir cannot be read", "dangling.mlir cannot be read"):
        assert words in done.stderr


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_unreadable_files_and_folders_are_named(project):
    populate(project, "k.mlir", "secret.mlir", "closed/k.mlir")
    (project.root / "secret.mlir").chmod(0)
    (project.root / "closed").chmod(0)
    done = project.run("check", ".")
    (project.root / "closed").chmod(0o700)
    assert done.returncode == 2
    for words in ("Checked 1 file", "secret.mlir cannot be read", "closed cannot be searched"):
        assert words in done.stderr


def test_a_named_fifo_is_read_once(project):
    os.mkfifo(project.root / "pipe")
    with project.start("check", "pipe") as process:
        (project.root / "pipe").write_text(project.kernel(racy=True))
        assert b"%v = memref.load" in process.communicate(timeout=60)[0]


def test_file_names_stay_text(project):
    project.write("\x1b[2J\udcff.mlir", project.kernel(racy=True))
    project.env.update(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    done = project.run("check", ".", "\x1b[2Jgone")
    assert done.returncode == 2
    assert "\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr + project.run("check", ".", "-\x1b[2J").stderr


def test_gitignore(project):
    populate(project, "k.mlir", "build/k.mlir", "src/a.gen.mlir", "src/b.gen.mlir", "src/local.mlir")
    project.write(".gitignore", "build/\r\n*.gen.mlir\r\n!\n")
    project.write("src/.gitignore", "!b.gen.mlir\n")
    project.write(".git/info/exclude", "local.mlir\n")
    assert list(project.files(".")) == ["k.mlir", "src/b.gen.mlir"]
    assert list(project.files("src")) == ["src/b.gen.mlir"]
    assert list(project.files("build", "src/a.gen.mlir")) == ["build/k.mlir", "src/a.gen.mlir"]
    assert len(project.files(".", "--no-respect-gitignore")) == 5
    project.write("asynclint.toml", "respect-gitignore = false")
    assert len(project.files(".")) == 5


def test_a_folder_of_ignored_files_does_not_pass(project):
    populate(project, "dumps/k.mlir")
    project.write(".gitignore", "*.mlir\n")
    done = project.run("check", "dumps")
    assert done.returncode == 2
    assert "--no-respect-gitignore" in done.stderr


def test_excludes(project):
    populate(project, "a.mlir", "b.mlir", "vendor/deep/k.mlir")
    project.write("asynclint.toml", 'exclude = ["/vendor"]')
    assert list(project.files(".")) == ["a.mlir", "b.mlir"]
    assert list(project.files(".", "--exclude", "b.*")) == ["a.mlir"]
    assert (
        list(project.files("vendor")) == list(project.files("vendor/deep/k.mlir")) == ["vendor/deep/k.mlir"]
    )
    forced = project.run("check", "--force-exclude", "vendor/deep/k.mlir")
    assert forced.returncode == 0
    assert "Checked 0 files" in forced.stderr


def test_a_search_takes_any_case_and_gzip_but_fixes_no_archive(project):
    packed = gzip.compress(project.kernel(racy=True).encode())
    project.write("A.MLIR", project.kernel(racy=True))
    archive = project.write("b.mlir.gz", packed)
    project.write("c.tar.gz", packed)
    assert list(project.files(".")) == ["A.MLIR", "b.mlir.gz"]
    done = project.run("check", "--fix", ".")
    assert (done.returncode, archive.read_bytes()) == (1, packed)
    assert "b.mlir.gz is compressed, so it is not fixed" in done.stderr


def test_what_ignore_rules_leave_out_is_counted(project):
    populate(project, "k.mlir", "old.mlir", "build/a.mlir", "build/deep/b.MLIR", "build/notes.txt")
    project.write(".gitignore", "build/\n")
    assert "left out 3 files" in project.run("check", ".", "--exclude", "old.*").stderr.splitlines()[-1]
    assert "left out" not in project.run("check", ".", "build").stderr


@pytest.mark.parametrize("mode", [(), ("--fix",), ("--diff",)])
def test_require_transfers(project, mode):
    populate(project, "idle.mlir")
    done = project.run("check", ".", "--require-transfers", "--fail-on=never", *mode)
    assert done.returncode == 2
    assert "no transfer was checked" in done.stderr
    project.write("k.mlir", project.kernel())
    assert project.run("check", ".", "--require-transfers", *mode).returncode == 0


def test_select_keeps_undecided(project):
    project.write(
        "k.mlir", project.kernel().replace("gpu.return", '"new.op"(%tile) : (!lds) -> ()\ngpu.return')
    )
    assert project.rules(".", "--select", "missing-barrier") == ["undecided"]
    assert project.rules(".", "--select", "missing-barrier", "--ignore", "undecided") == []


def test_a_lack_of_memory_is_said_plainly_and_not_cached(project):
    project.seed_faults()
    project.write("k.mlir", project.kernel() + "// exhaust\n")
    (finding,) = project.findings("k.mlir")
    assert (finding["rule"], finding["level"]) == ("undecided", "error")
    assert "ran out of memory" in finding["message"]
    assert not list(project.cache.glob("*.result"))


@pytest.mark.parametrize(("value", "code"), [("false", 0), ("true", 2), ("maybe", 2)])
def test_the_action_can_require_transfers(project, value, code):
    populate(project, "idle.mlir")
    done = run_action(project, {"require-transfers": value})
    assert done.returncode == code
    assert ("require-transfers" in done.stderr) == bool(code)


def test_sarif_tells_of_a_file_that_could_not_be_read(project):
    populate(project, "k.mlir")
    log = json.loads(project.run("check", "--format=sarif", "k.mlir", "gone.mlir").stdout)
    (invocation,) = log["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] is False
    assert "gone.mlir cannot be read" in invocation["toolExecutionNotifications"][0]["message"]["text"]
