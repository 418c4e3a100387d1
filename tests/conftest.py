"""Runs the installed command in a folder of its own, and makes kernels for it to check."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

COMMAND = str(Path(sysconfig.get_path("scripts"), "asynclint"))

_KERNEL = """\
!src = memref<1024xf32, #gpu.address_space<global>>
!lds = memref<1024xf32, #gpu.address_space<workgroup>>
gpu.module @m {target} {{
  gpu.func @{name}(%a: !src) workgroup(%other: !lds, %tile: !lds) kernel {attributes} {{
    %c0 = arith.constant 0 : index
    %tid = gpu.thread_id x
    amdgpu.gather_to_lds async %a[%tid], %{first}[%c0] : {moved}, !src, !lds
    rocdl.asyncmark
    amdgpu.gather_to_lds async %a[%tid], %{second}[%c0] : f32, !src, !lds
    rocdl.asyncmark
    rocdl.wait.asyncmark 1
    %v = memref.load %tile[%tid] : !lds
    memref.store %v, %a[%tid] : !src
    rocdl.wait.asyncmark 0
    gpu.return
  }}
}}
"""

# Loaded at start-up, it makes the analysis fail on chunks that ask for it.
_FAULTS = """\
import os, signal, time
import asynclint.checks.chunk as module

real = module.check_chunk

def check_chunk(chunk, *rest):
    if "// raise" in chunk.text:
        raise ValueError("seeded fault")
    if "// exhaust" in chunk.text:
        raise MemoryError
    if "// die" in chunk.text:
        os.kill(os.getpid(), signal.SIGKILL)
    if "// hold" in chunk.text:
        open(f"held-{os.getpid()}", "w").close()
        time.sleep(120)
    if "// slow" in chunk.text:
        time.sleep(1.1)
    return real(chunk, *rest)

module.check_chunk = check_chunk
"""


class Project:
    """An empty repository."""

    def __init__(self, root, home):
        self.root = root
        self.cache = home / "cache"
        self.env = {key: value for key, value in os.environ.items() if not key.endswith("_COLOR")}
        self.env["ASYNCLINT_CACHE_DIR"] = str(self.cache)
        self._home = home

    @staticmethod
    def kernel(*, racy=False, name="k", chip="gfx942", threads=64, moved="f32"):
        """With `racy`, its one finding is `read-before-wait` on line 12."""
        return _KERNEL.format(
            name=name,
            target=f'[#rocdl.target<chip = "{chip}">]' if chip else "",
            attributes=f"attributes {{known_block_size = array<i32: {threads}, 1, 1>}}" if threads else "",
            moved=moved,
            first="other" if racy else "tile",
            second="tile" if racy else "other",
        )

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def start(self, *args, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([COMMAND, *args], **{"cwd": self.root, "env": self.env, **streams, **options})

    def run(self, *args, stdin=b"", **options):
        with self.start(*args, stdin=subprocess.PIPE, **options) as process:
            try:
                out, err = process.communicate(stdin if isinstance(stdin, bytes) else stdin.encode(), 120)
            finally:
                process.kill()
        assert b"Traceback" not in err
        return subprocess.CompletedProcess(args, process.returncode, (out or b"").decode(), err.decode())

    def files(self, *args, **options):
        """The files of the JSON report, by path."""
        done = self.run("check", "--format", "json", *args, **options)
        assert done.stdout, done.stderr
        return {file["path"]: file for file in json.loads(done.stdout)["files"]}

    def findings(self, *args, **options):
        return [finding for file in self.files(*args, **options).values() for finding in file["findings"]]

    def rules(self, *args, **options):
        return [finding["rule"] for finding in self.findings(*args, **options)]

    def imports(self, *args):
        """The packages that a run loads."""
        done = self.run(*args, env={**self.env, "PYTHONPROFILEIMPORTTIME": "1"})
        lines = (line for line in done.stderr.splitlines() if line.startswith("import time:"))
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}

    def seed_faults(self):
        """From now on, the comments that `_FAULTS` names, such as `// raise`, do as they say."""
        (self._home / "sitecustomize.py").write_text(_FAULTS)
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._home), self.env.get("PYTHONPATH")]))


@pytest.fixture
def project(tmp_path):
    root, home = tmp_path / "project", tmp_path / "home"
    (root / ".git").mkdir(parents=True)
    home.mkdir()
    return Project(root, home)
