"""The language server, driven over stdio as an editor drives it."""

import asyncio
import os
import re
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import pytest_asyncio
from conftest import COMMAND, Project
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, LanguageClient, register_lsp_features

pytestmark = pytest.mark.asyncio(loop_scope="module")

RING = (Path(__file__).parent.parent / "fixtures" / "ring.mlir").read_text()
MENDED = RING.replace("wait.asyncmark 1", "wait.asyncmark 0")
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
PATIENCE = 60


class Editor:
    """Holds one file's text, and counts positions with Python's codecs rather than the server's."""

    def __init__(self, client, encoding, published):
        self.client, self.encoding, self.published = client, encoding, published
        self.uri, self.text, self.version = "", "", 0

    def offset(self, position):
        codec, size = CODECS[self.encoding]
        start = [0, *(end.end() for end in re.finditer("\r\n|\r|\n", self.text))][position.line]
        return start + len(self.text[start:].encode(codec)[: position.character * size].decode(codec))

    def at(self, words):
        codec, size = CODECS[self.encoding]
        lines = re.split("\r\n|\r|\n", self.text[: self.text.index(words)])
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // size)

    def under(self, span):
        return self.text[self.offset(span.start) : self.offset(span.end)]

    async def diagnostics(self, wanted=lambda found: True):
        async with asyncio.timeout(PATIENCE):
            while True:
                params = await self.published.get()
                if (params.uri, params.version) == (self.uri, self.version) and wanted(params.diagnostics):
                    return list(params.diagnostics)

    def show(self, path, text):
        self.uri = path if isinstance(path, str) else path.as_uri()
        self.text, self.version = text, self.version + 1
        item = types.TextDocumentItem(self.uri, "mlir", self.version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    async def open(self, path, text):
        self.show(path, text)
        return await self.diagnostics()

    def type(self, text):
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def edit(self, text):
        self.type(text)
        return await self.diagnostics()

    async def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document))
        version, self.version = self.version, None
        found = await self.diagnostics()
        self.version = version
        return found

    @property
    def document(self):
        return types.TextDocumentIdentifier(self.uri)

    async def hover(self, words):
        found = await self.client.text_document_hover_async(types.HoverParams(self.document, self.at(words)))
        return found and found.contents.value

    async def hints(self, first=0, last=10_000):
        span = types.Range(types.Position(first, 0), types.Position(last, 0))
        return await self.client.text_document_inlay_hint_async(types.InlayHintParams(self.document, span))

    async def actions(self, words, only=None):
        span, context = types.Range(self.at(words), self.at(words)), types.CodeActionContext([], only)
        params = types.CodeActionParams(self.document, span, context)
        return list(await self.client.text_document_code_action_async(params) or ())

    async def apply(self, action):
        if action.edit.document_changes:
            [change] = action.edit.document_changes
            assert change.text_document.version == self.version
            edits = change.edits
        else:
            edits = action.edit.changes[self.uri]
        text = self.text
        for edit in sorted(edits, key=lambda edit: self.offset(edit.range.start))[::-1]:
            text = text[: self.offset(edit.range.start)] + edit.new_text + text[self.offset(edit.range.end) :]
        return await self.edit(text)


@asynccontextmanager
async def session(*options, capabilities=None, encoding="utf-16", env=None):
    published = asyncio.Queue()

    def make_client():
        def on_diagnostics(params):
            published.put_nowait(params)

        client = LanguageClient()
        features = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: on_diagnostics,
            types.CLIENT_REGISTER_CAPABILITY: lambda params: None,
        }
        register_lsp_features(client, DEFAULT_CLIENT_FEATURES | features)
        return client

    command = [COMMAND, "lsp", "--debounce", "0", *options]
    client = await ClientServerConfig(command, make_client, env).start()
    try:
        async with asyncio.timeout(PATIENCE):
            started = await client.initialize_session(
                types.InitializeParams(capabilities or client_capabilities("visual-studio-code"))
            )
        assert started.capabilities.position_encoding == encoding
        yield Editor(client, encoding, published)
        assert client.messages == []
        async with asyncio.timeout(PATIENCE):
            await client.shutdown_session()
        assert client._server.returncode == 0
    finally:
        if client._server.returncode is None:
            client._server.kill()
        await client.stop()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor():
    async with session() as started:
        yield started


def faults(diagnostics):
    return [each.code for each in diagnostics if each.severity != types.DiagnosticSeverity.Information]


@pytest.mark.parametrize(
    ("profile", "encoding", "newline"),
    [("neovim", "utf-8", "\n"), ("visual-studio-code", "utf-16", "\r\n"), ("emacs", "utf-32", "\r")],
)
async def test_open_edit_fix_and_close(tmp_path, profile, encoding, newline):
    wide = '%s{} = "test.name"() {{text = "é→😀\f\u2028"}} : () -> i32 '
    text = "\ufeff" + MENDED.replace("%v =", wide.format(1) + "%v =").replace("\n", newline)
    text = text.replace("rocdl.wait", wide.format(2) + "rocdl.wait", 1)
    async with session(capabilities=client_capabilities(profile), encoding=encoding) as editor:
        assert faults(await editor.open(tmp_path / "é k.mlir", text)) == []

        [race] = await editor.edit(text.replace("asyncmark 0", "asyncmark 1", 1))
        assert (race.code, race.severity) == ("read-before-wait", types.DiagnosticSeverity.Error)
        assert editor.under(race.range) == "%v = memref.load %ring[%slot, %other] : !lds"
        if race.related_information:
            assert "rocdl.wait.asyncmark 1" in [
                editor.under(r.location.range) for r in race.related_information
            ]
        else:
            assert "line 20, wait: " in race.message
        assert "Completes" in await editor.hover("rocdl.wait.asyncmark 1")
        assert await editor.hover("2 : index") is None
        assert editor.text[: editor.offset((await editor.hints())[0].position)].endswith("wait.asyncmark 1")

        fix, _suppress = await editor.actions("%v =")
        assert faults(await editor.apply(fix)) == []
        assert editor.text == text

        assert faults(await editor.edit(text.replace("amdgpu.lds_barrier", ""))) != []
        while fixes := [each for each in await editor.actions("%v =") if each.is_preferred]:
            found = await editor.apply(fixes[0])
        assert faults(found) == []
        assert set(re.findall("\r\n|\r|\n", editor.text)) == {newline}

        await editor.edit(RING)
        assert await editor.close() == []


async def test_diagnostics_are_those_of_the_command(editor, project):
    project.write("asynclint.toml", 'chipsets = ["gfx942"]\n[levels]\nread-before-wait = "warning"\n')
    text = f"{project.kernel(racy=True, chip='')}// -----\n{project.kernel(chip='', moved='vector<4xf32>')}"
    found = await editor.open(project.write("k.mlir", text), text)
    expected = project.findings("k.mlir")
    assert "transfer-width" in faults(found)
    assert [(each.code, each.severity.name.lower(), each.message.split("\n")[0]) for each in found] == [
        (each["rule"], each["level"], each["message"]) for each in expected
    ]


async def test_llvm_ir_is_served(editor, project):
    text = (Path(__file__).parent.parent / "fixtures" / "llvm_ir" / "ring.ll").read_text()
    [race] = await editor.open(project.root / "k.ll", text)
    assert editor.under(race.range) == "%value = load i32, ptr addrspace(3) %at, align 4"
    assert "Completes" in await editor.hover("@llvm.amdgcn.wait.asyncmark(i16 1)")
    assert faults(await editor.edit(text.replace("(i16 2)", "(i16 1)"))) == []


async def test_assembly_is_served(editor, project):
    text = (Path(__file__).parent.parent / "fixtures" / "amdgcn" / "ring.s").read_text()
    [race] = await editor.open(project.root / "k.s", text)
    assert editor.under(race.range) == "ds_read_b32 v4, v3"
    assert "Completes" in await editor.hover("s_waitcnt vmcnt(1)")
    assert faults(await editor.edit(text.replace("vmcnt(2)", "vmcnt(1)"))) == []


async def test_a_changed_configuration_takes_effect(editor, project):
    config = project.write("asynclint.toml", 'ignore = ["read-before-wat"]\n')
    [problem] = await editor.open(project.root / "k.mlir", RING)
    assert "not checked" in problem.message and "did you mean `read-before-wait`" in problem.message
    assert await editor.hover("%v =") is None

    config.write_text("")
    change = types.FileEvent(config.as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))
    assert faults(await editor.diagnostics()) == ["read-before-wait"]

    config.write_text('ignore = ["read-before-wait"]\n')
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.document))
    await editor.diagnostics(lambda found: faults(found) == [])


@pytest.mark.parametrize("typed", ["%x = arith.addi (", "scf.if %c {", '"amdgpu.gath', "}"])
@pytest.mark.parametrize("is_first", [True, False])
async def test_a_half_typed_function_leaves_the_others_findings(editor, typed, is_first):
    head, function = Project.kernel(racy=True).removesuffix("}\n").split("  gpu.func")
    broken = function.replace("@k", "@other").replace("    rocdl.asyncmark", f"    {typed}\n", 1)
    parts = [broken, function] if is_first else [function, broken]
    found = await editor.open("untitled:1", f"{head}  gpu.func{'  gpu.func'.join(parts)}}}\n")
    assert set(faults(found)) == {"syntax-error", "read-before-wait"}


async def test_tuning_follows_the_races(editor, project):
    # A store to the transfers' source would need the strict wait.
    tuned = project.kernel().replace("memref.store %v, %a[%tid] : !src", "")
    strict = tuned.replace("wait.asyncmark 1", "wait.asyncmark 0")
    first = [each.code for each in await editor.open(project.root / "k.mlir", strict)]
    assert "overstrict-wait" not in first
    assert sorted(each.code for each in await editor.diagnostics()) == [*first, "overstrict-wait"]
    await editor.apply((await editor.actions("rocdl.wait.asyncmark 0"))[0])
    assert editor.text == tuned


async def test_a_fix_is_offered_at_the_wait_too(editor):
    await editor.open("untitled:2", RING)
    [fix] = await editor.actions("rocdl.wait.asyncmark 1")
    assert [each.code for each in fix.diagnostics] == ["read-before-wait"]
    assert await editor.actions("%c64 = ") == []
    assert await editor.actions("%v =", only=[types.CodeActionKind.Refactor]) == []
    await editor.apply(fix)
    assert editor.text == MENDED


async def test_suppressing(editor):
    await editor.open("untitled:3", RING)
    assert faults(await editor.apply((await editor.actions("%v ="))[-1])) == []
    assert "\n      // asynclint: ignore[read-before-wait]\n      %v =" in editor.text


async def test_hovers(editor):
    await editor.open("untitled:4", MENDED)
    transfer = await editor.hover("amdgpu.gather_to_lds async %a[%from]")
    assert "in iteration 0:\n- wave 0: `%ring[512..768)`\n- wave 1: `%ring[768..1024)`" in transfer
    assert "Completed by the waits at lines 20, 27." in transfer
    assert "Completed by the waits at lines 20, 27." in await editor.hover("amdgpu.gather_to_lds")
    assert "Fed by the transfers at lines 13, 22." in await editor.hover("%v =")

    await editor.open("untitled:4", Project.kernel(racy=True))
    wait = await editor.hover("rocdl.wait.asyncmark 1")
    assert "Completes the transfer at line 7." in wait and "Leaves the transfer at line 9 in flight." in wait
    read = await editor.hover("%v =")
    assert "Fed by the transfer at line 9." in read and "`read-before-wait`: " in read


async def test_a_name_stays_text_in_a_hover(editor):
    await editor.open("untitled:5", Project.kernel(name='"`[x](command:y)`"'))
    assert "in `` @`[x](command:y)` `` (" in await editor.hover("rocdl.wait")


async def test_inlay_hints(editor):
    text = Project.kernel().replace("rocdl.wait.asyncmark 0", "amdgpu.memory_counter_wait load(1)")
    await editor.open("untitled:6", text)
    assert [(hint.position.line, hint.label) for hint in await editor.hints()] == [
        (10, "in flight: 2 → 1 marks, 2 → 1 transfers"),
        (13, "in flight: 2 → 0 instructions, 1 → 0 transfers"),  # the store to global memory counts too
    ]
    assert [hint.position.line for hint in await editor.hints(12, 20)] == [13]


@pytest.mark.parametrize("text", ["", "\n\n", "ML\xefR\0\0 to_lds \ud800", "// asynclint: ignore[nothing]"])
async def test_odd_texts_and_positions(editor, text):
    assert "internal-error" not in faults(await editor.open("untitled:7", text))
    far = types.Position(99, 99)
    assert await editor.client.text_document_hover_async(types.HoverParams(editor.document, far)) is None
    assert not await editor.hints()


async def test_typing_is_debounced():
    async with session("--debounce", "60000") as editor:
        await editor.open("untitled:1", Project.kernel(racy=True))
        for spaces in range(5):
            editor.type(MENDED + " " * spaces)
        assert "Completes" in await editor.hover("rocdl.wait")  # of the latest text, at once
        while not editor.published.empty():
            assert editor.published.get_nowait().version == 1


@pytest.mark.skipif(sys.platform == "win32", reason="the seeded faults use signals")
async def test_a_stale_or_failed_analysis_does_not_hold_up_the_next(project, monkeypatch):
    project.seed_faults()
    monkeypatch.chdir(project.root)
    project.write("numpy.py", "raise SystemExit")
    async with session(env=project.env) as editor:
        editor.show(project.root / "k.mlir", f"{MENDED}// hold\n")
        async with asyncio.timeout(PATIENCE):
            while not (held := list(project.root.glob("held-*"))):
                await asyncio.sleep(0.02)
        editor.type(RING)
        first = await asyncio.wait_for(editor.published.get(), PATIENCE)
        assert (first.version, faults(first.diagnostics)) == (2, ["read-before-wait"])
        with pytest.raises(ProcessLookupError):
            os.kill(int(held[0].name.removeprefix("held-")), signal.SIG_DFL)

        for fault in ("raise", "die"):
            assert faults(await editor.edit(f"{RING}// {fault}\n")) == ["internal-error"]
        assert faults(await editor.edit(RING)) == ["read-before-wait"]
