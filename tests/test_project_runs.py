"""Workers, the cache, crashes and interrupts, through the installed command."""

import os
import pty
import shutil
import signal
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest

import asynclint


def populate(project, count=4):
    for number in range(count):
        project.write(f"{number}.mlir", project.kernel(name=f"k{number}", racy=number % 2 == 1))


def entries(project):
    return sorted(project.cache.glob("*.result"))


def test_workers_and_cache_change_nothing(project):
    populate(project)
    expected = project.files(".", "-j", "1", "--no-cache")
    assert not project.cache.exists()
    assert project.files(".", "-j", "3") == expected
    assert project.files(".") == expected
    assert not project.imports("check", ".") & {"numpy", "lark", "networkx", "multiprocessing"}


def test_the_cache_follows_content_and_settings(project):
    path = project.write("k.mlir", project.kernel())
    assert project.rules(".") == []
    assert "unsupported-op" in project.rules(".", "--chipset", "gfx1100")
    before = path.stat()
    project.write("k.mlir", project.kernel(racy=True))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.rules(".") == ["read-before-wait"]
    assert project.rules(".", "--ignore", "read-before-wait") == []


def test_the_cache_follows_edits_to_asynclint(project, tmp_path):
    package = Path(asynclint.__file__).parent
    copy = shutil.copytree(package, tmp_path / "copy/asynclint")
    if not (copy / "rule_pages").exists():
        shutil.copytree(package.parent / "rules", copy / "rule_pages")
    project.env["PYTHONPATH"] = str(copy.parent)
    populate(project, 1)
    assert "numpy" in project.imports("check", ".")
    assert "numpy" not in project.imports("check", ".")
    with (copy / "checks/chunk.py").open("a") as source:
        source.write("# edited\n")
    assert "numpy" in project.imports("check", ".")


def test_a_damaged_cache_changes_nothing(project):
    populate(project, 6)
    expected = project.files(".")
    racy = [path for path in entries(project) if b"read-before-wait" in path.read_bytes()]
    clean = [path for path in entries(project) if path not in racy]
    racy[0].write_bytes(clean[0].read_bytes())
    racy[1].write_bytes(racy[1].read_bytes().replace(b'"error"', b'"note"'))
    racy[2].write_bytes(racy[2].read_bytes()[:100])
    clean[0].write_bytes(b"\xff\x00")
    clean[1].unlink()
    clean[1].mkdir()
    assert project.files(".") == expected


def test_a_cache_that_cannot_be_written_changes_nothing(project):
    populate(project, 2)
    project.cache.write_text("not a folder")
    assert project.rules(".") == ["read-before-wait"]


def test_concurrent_runs_share_a_cache(project):
    populate(project)
    runs = [project.start("check", ".", "-j", "1") for _ in range(3)]
    reports = {run.communicate(timeout=120)[0].decode() for run in runs}
    assert reports == {project.run("check", ".").stdout} == {project.run("check", ".", "--no-cache").stdout}


def test_only_old_entries_are_pruned(project):
    populate(project, 1)
    project.run("check", ".")
    (old,) = entries(project)
    foreign = project.cache / "notes.txt"
    foreign.touch()
    for path in project.cache.iterdir():
        os.utime(path, (0, 0))
    populate(project, 2)
    project.run("check", "1.mlir")
    assert (old.exists(), foreign.exists(), len(entries(project))) == (False, True, 1)


@pytest.mark.parametrize(
    ("fault", "jobs", "cause"),
    [
        ("raise", "1", "ValueError: seeded fault"),
        ("raise", "2", "seeded fault"),
        ("die", "2", "process died"),
    ],
)
def test_a_crash_costs_one_file(project, fault, jobs, cause):
    populate(project)
    project.write("crash.mlir", f"// {fault}\n// asynclint: ignore-file[internal-error]\n{project.kernel()}")
    healthy = dict(project.env)
    project.seed_faults()
    done = project.run(
        "check", ".", "-j", jobs, "--format=concise", "--fail-on=never", "--ignore=internal-error"
    )
    assert done.returncode == 2
    lines = done.stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["1.mlir", "3.mlir", "crash.mlir"]
    assert "error[internal-error]" in lines[-1]
    assert cause in lines[-1]
    assert "internal-error" not in project.rules("crash.mlir", env=healthy)


@pytest.mark.parametrize(
    ("jobs", "send", "number", "code"),
    [
        (1, os.killpg, signal.SIGINT, 130),
        (2, os.killpg, signal.SIGINT, 130),
        (2, os.kill, signal.SIGINT, 130),
        (2, os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_an_interrupt_ends_quietly_and_leaves_nothing(project, jobs, send, number, code):
    for index in range(6):
        project.write(f"{index}.mlir", f"// hold {index}\n{project.kernel()}")
    project.seed_faults()
    process = project.start(
        *("check", ".", "-j", str(jobs), "-o", "report"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    while len(list(project.root.glob("held-*"))) < jobs and process.poll() is None:
        time.sleep(0.02)
    send(process.pid, number)
    # The pipes close only when every worker has gone.
    assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == code
    assert not (project.root / "report").exists()


def test_a_long_run_shows_progress_on_a_terminal_only(project):
    project.write("slow.mlir", f"// slow\n{project.kernel()}")
    populate(project, 1)
    project.seed_faults()
    args = ("check", ".", "-j", "1", "--no-cache")
    assert "Checking" not in project.run(*args).stderr
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    shown = b""
    with project.start(*args, stderr=device), suppress(OSError):
        os.close(device)
        while block := os.read(terminal, 4096):
            shown += block
    os.close(terminal)
    assert b"Checking" in shown
    assert b"1/2" in shown
