"""Runs the commands that the CI files hold against the installed asynclint."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def shell(project, script, **env):
    env = {**project.env, "PATH": f"{SCRIPTS}:{project.env['PATH']}", **env}
    return subprocess.run(
        ["bash", "-e", "-c", script], cwd=project.root, env=env, capture_output=True, text=True
    )


def run_action(project, inputs):
    action = load("action.yml")
    values = {name: entry["default"] for name, entry in action["inputs"].items()}
    assert inputs.keys() <= values.keys()
    step = action["runs"]["steps"][-1]
    env = {
        name: (values | inputs)[text.split()[1].removeprefix("inputs.")] for name, text in step["env"].items()
    }
    environment = project.root.parent / "asynclint"
    environment.mkdir()
    (environment / "bin").symlink_to(SCRIPTS)
    return shell(project, step["run"], RUNNER_TEMP=str(environment.parent), **env)


def test_the_action_annotates(project):
    project.write("my $kernels/k.mlir", project.kernel(racy=True))
    project.write("k.mlir", project.kernel())
    done = run_action(
        project, {"paths": "my $kernels\nk.mlir\n", "chipset": "gfx950", "args": "-j 1\n--no-cache"}
    )
    assert done.returncode == 1
    assert done.stdout.startswith("::error file=my $kernels/k.mlir,line=12,")
    assert "Checked 2 files" in done.stderr


def test_the_example_workflow_writes_what_it_uploads(project):
    project.write("kernels/k.mlir", project.kernel(racy=True))
    _, check, upload = load("examples/github-workflow.yml")["jobs"]["check"]["steps"]
    assert run_action(project, check["with"]).returncode == 1
    report = json.loads((project.root / upload["with"]["sarif_file"]).read_text())
    assert [result["ruleId"] for result in report["runs"][0]["results"]] == ["read-before-wait"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_example_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", ROOT / "examples/github-workflow.yml"]).returncode == 0


def test_the_gitlab_job(project):
    project.write("kernels/k.mlir", project.kernel(racy=True))
    job = load("examples/gitlab-ci.yml")["asynclint"]
    assert shell(project, "\n".join(job["script"])).returncode == 1
    report = json.loads((project.root / job["artifacts"]["reports"]["codequality"]).read_text())
    assert [issue["check_name"] for issue in report] == ["read-before-wait"]


def test_the_pre_commit_hook_honours_excludes(project):
    (hook,) = load(".pre-commit-hooks.yaml")
    project.write("k.mlir", project.kernel(racy=True))
    assert shell(project, f"{hook['entry']} k.mlir").returncode == 1
    project.write("asynclint.toml", 'exclude = ["k.mlir"]')
    assert shell(project, f"{hook['entry']} k.mlir").returncode == 0
