"""The server as a process, and the set-ups that the docs give."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from conftest import COMMAND

ROOT = Path(__file__).parent.parent

# Waits for the diagnostic, reads what Neovim draws for it, and applies the fix.
_DRIVER = """
local function errors() return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }) end
local function drawn(words)
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
    for _, part in ipairs(mark[4].virt_text or {}) do
      if part[1]:find(words, 1, true) then return { mark[2] + 1, part[1] } end
    end
  end
end
vim.wait(60000, function() return drawn("may still be writing") ~= nil end)
local seen = { code = errors()[1].code, drawn = drawn("may still be writing") }
vim.wait(60000, function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end)
seen.hint = vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label
vim.api.nvim_win_set_cursor(0, { errors()[1].lnum + 1, 0 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
vim.wait(60000, function() return #errors() == 0 end)
seen.left = #errors()
vim.cmd("silent write")
io.stdout:write(vim.json.encode(seen))
"""


def documented(language):
    page = (ROOT / "docs" / "editors.md").read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


def framed(*messages):
    bodies = [
        each if isinstance(each, bytes) else json.dumps({"jsonrpc": "2.0", **each}).encode()
        for each in messages
    ]
    return b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)


def has_neovim():
    if shutil.which("nvim") is None:
        return False
    version = subprocess.run(["nvim", "--version"], capture_output=True, text=True, check=True).stdout
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (0, 11)


@pytest.mark.skipif(not has_neovim(), reason="needs Neovim 0.11 or later")
def test_neovim_shows_a_diagnostic_and_applies_its_fix(project, tmp_path):
    path = project.write("k.mlir", project.kernel(racy=True))
    project.write("init.lua", documented("lua"))
    project.write("drive.lua", _DRIVER)
    env = project.env | {
        f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")
    }
    env["PATH"] = os.path.dirname(COMMAND) + os.pathsep + env["PATH"]
    command = [
        "nvim",
        "--headless",
        "-n",
        "-u",
        "init.lua",
        "k.mlir",
        "-c",
        "luafile drive.lua",
        "-c",
        "qall!",
    ]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=240)
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["code"], seen["drawn"][0], seen["left"]) == ("read-before-wait", 12, 0)
    assert seen["hint"] == "in flight: 2 → 1 marks, 2 → 1 transfers"
    assert path.read_text() == project.kernel(racy=True).replace("wait.asyncmark 1", "wait.asyncmark 0")


def test_the_helix_set_up_names_the_server(project):
    setup = tomllib.loads(documented("toml"))
    [name] = setup["language"][0]["language-servers"]
    server = setup["language-server"][name]
    assert server["command"] == "asynclint"
    assert project.run(*server["args"], "--help").returncode == 0


def test_the_exit_code_tells_whether_it_was_shut_down(project):
    start = {"id": 1, "method": "initialize", "params": {"capabilities": {}}}
    shut_down, leave = {"id": 2, "method": "shutdown"}, {"method": "exit"}
    assert project.run("lsp", "--stdio", stdin=framed(start, shut_down, leave)).returncode == 0
    assert project.run("lsp", stdin=framed(start, leave)).returncode == 1
    assert project.run("lsp", stdin=framed(start)).returncode == 1


def test_bad_messages_do_not_stop_it(project):
    start = {"id": 1, "method": "initialize", "params": {"capabilities": {}}}
    unopened = {"textDocument": {"uri": "file:///none.mlir", "version": 2}, "contentChanges": [{"text": ""}]}
    bad = [
        b"{not json",
        {"id": 3, "method": "textDocument/hover", "params": {"position": "here"}},
        {"id": 4, "method": "no/such"},
        {"method": "textDocument/didChange", "params": unopened},
    ]
    done = project.run("lsp", stdin=framed(start, *bad, {"id": 2, "method": "shutdown"}, {"method": "exit"}))
    assert done.returncode == 0
    assert "Traceback" not in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--chipset", "gfx95"], "unknown chipset"), (["--debounce", "soon"], "milliseconds")],
)
def test_a_bad_option_stops_it_at_once(project, options, message):
    done = project.run("lsp", *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
