"""Answers the client's messages. Nothing here takes long: the workers analyse."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from asynclint import __version__
from asynclint.checks.finding import Finding
from asynclint.checks.rules import FIXABLE_RULES
from asynclint.project.config import FILE_NAMES
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.errors import UsageError, show_traceback_if_asked
from asynclint.server.actions import Offer, code_actions, suppression
from asynclint.server.buffer import EditorBuffer, touches
from asynclint.server.diagnostics import diagnostic, not_checked
from asynclint.server.hover import hover
from asynclint.server.inlay_hints import inlay_hints
from asynclint.server.open_file import OpenFile, Stale
from asynclint.server.workers import Workers

_QUICK_FIX = types.CodeActionKind.QuickFix


class _Protocol(LanguageServerProtocol):
    def handle_message(self, message: Any) -> None:
        super().handle_message(message)
        # pygls keeps a future for each notification that it has handled: 3 KB for each edit.
        for key in [key for key, future in self._request_futures.items() if future.done()]:
            del self._request_futures[key]


class Server(LanguageServer):
    def __init__(
        self, make_resolver: Callable[[], ConfigResolver], workers: Workers, debounce: float
    ) -> None:
        # Whole texts, since pygls puts an incremental edit on the wrong line after a form feed.
        super().__init__("asynclint", __version__, types.TextDocumentSyncKind.Full, protocol_cls=_Protocol)
        self.make_resolver, self.workers, self.debounce = make_resolver, workers, debounce
        self.documents: dict[str, OpenFile] = {}
        self.was_shut_down = False
        self._checks: dict[str, asyncio.Task[None]] = {}
        for method, handler in _HANDLERS.items():
            self.feature(method, _OPTIONS.get(method))(handler)

    def client_has(self, capability: str) -> Any:
        found: Any = self.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    @property
    def links(self) -> bool:
        return bool(self.client_has("text_document.publish_diagnostics.related_information"))

    def text(self, uri: str, version: int) -> EditorBuffer:
        source = self.workspace.get_text_document(uri).source
        return EditorBuffer(uri, version, source, self.workspace.position_codec)

    def check(self, document: OpenFile, delay: float = 0) -> None:
        """Starts a check of the document. It cancels any earlier one, which then publishes nothing."""
        uri = document.text.uri
        if earlier := self._checks.get(uri):
            earlier.cancel()
        self._checks[uri] = asyncio.create_task(self._check(document, document.text, delay))

    def forget(self, uri: str) -> None:
        if document := self.documents.pop(uri, None):
            self._checks.pop(uri).cancel()
            document.close()

    def publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None = None) -> None:
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    async def _check(self, document: OpenFile, text: EditorBuffer, delay: float) -> None:
        await asyncio.sleep(delay)
        try:
            for tuning in (False, True):
                findings = await document.findings(text, tuning=tuning)
                if not tuning or findings != document.published:
                    document.published = findings
                    found = [diagnostic(finding, text, links=self.links) for finding in findings]
                    self.publish(text.uri, found, text.version)
        except Stale, BrokenPipeError:
            return
        except Exception as error:
            cause = str(error)
            if not isinstance(error, UsageError):
                show_traceback_if_asked()
                cause = f"internal error, please report it: {type(error).__name__}: {error}"
            document.published = None
            self.publish(text.uri, [not_checked(cause, text)], text.version)


def _initialized(ls: Server, _params: types.InitializedParams) -> None:
    if ls.client_has("workspace.did_change_watched_files.dynamic_registration"):
        watchers = [types.FileSystemWatcher(f"**/{name}") for name in FILE_NAMES]
        registration = types.Registration(
            "asynclint-configuration",
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            types.DidChangeWatchedFilesRegistrationOptions(watchers),
        )
        ls.client_register_capability(types.RegistrationParams([registration]))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    uri = params.text_document.uri
    ls.forget(uri)
    ls.documents[uri] = OpenFile(ls.text(uri, params.text_document.version), ls.make_resolver, ls.workers)
    ls.check(ls.documents[uri])


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    if document := ls.documents.get(params.text_document.uri):
        document.change(ls.text(params.text_document.uri, params.text_document.version))
        ls.check(document, ls.debounce)


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    if document := ls.documents.get(params.text_document.uri):
        ls.check(document)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.forget(params.text_document.uri)
    ls.publish(params.text_document.uri, [])


def _configured(ls: Server, _params: types.DidChangeWatchedFilesParams) -> None:
    for document in ls.documents.values():
        ls.check(document)
    if ls.client_has("workspace.inlay_hint.refresh_support"):
        ls.workspace_inlay_hint_refresh(None)


def _shut_down(ls: Server, _params: None) -> None:
    ls.was_shut_down = True
    for uri in list(ls.documents):
        ls.forget(uri)


async def _findings(document: OpenFile, text: EditorBuffer) -> tuple[Finding, ...]:
    return await document.findings(text, tuning=False) if document.published is None else document.published


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    if document := ls.documents.get(params.text_document.uri):
        text = document.text
        point = text.point(params.position)
        markdown = types.MarkupKind.Markdown in (ls.client_has("text_document.hover.content_format") or ())
        with suppress(Stale, UsageError):
            pipelines = await document.pipelines(text, point[0], point[0])
            return hover(pipelines, await _findings(document, text), text, point, markdown=markdown)
    return None


async def _inlay_hints(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint] | None:
    if document := ls.documents.get(params.text_document.uri):
        text = document.text
        first, last = params.range.start.line + 1, params.range.end.line + 1
        if document.published is None:
            await asyncio.sleep(ls.debounce)  # some clients ask at each key
        with suppress(Stale, UsageError):
            return inlay_hints(await document.pipelines(text, first, last), text, first, last)
    return None


async def _offers(document: OpenFile, text: EditorBuffer, selection: types.Range) -> list[Offer]:
    """The fixes and suppressions for a selection. A fix is also offered at its related ops."""
    start, end = text.point(selection.start), text.point(selection.end)
    fixes, suppressions = [], []
    for finding in await _findings(document, text):
        is_here = touches(finding.location, start, end)
        is_near = is_here or any(touches(each.location, start, end) for each in finding.related)
        if is_near and finding.rule in FIXABLE_RULES:
            fixes += [
                Offer(finding, each.fix, is_preferred=True)
                for each in await document.with_fixes(text, finding)
                if each.fix and (each.rule, each.location) == (finding.rule, finding.location)
            ]
        if is_here and (comment := suppression(finding, text)):
            suppressions.append(Offer(finding, comment, is_preferred=False))
    return fixes + suppressions


async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction] | None:
    document, only = ls.documents.get(params.text_document.uri), params.context.only
    if document and (not only or _QUICK_FIX in only or types.CodeActionKind.Empty in only):
        text = document.text
        versioned = bool(ls.client_has("workspace.workspace_edit.document_changes"))
        with suppress(Stale, UsageError):
            offers = await _offers(document, text, params.range)
            return code_actions(offers, text, versioned=versioned, links=ls.links)
    return None


_HANDLERS: dict[str, Callable[..., Any]] = {
    types.INITIALIZED: _initialized,
    types.SHUTDOWN: _shut_down,
    types.TEXT_DOCUMENT_DID_OPEN: _opened,
    types.TEXT_DOCUMENT_DID_CHANGE: _changed,
    types.TEXT_DOCUMENT_DID_SAVE: _saved,
    types.TEXT_DOCUMENT_DID_CLOSE: _closed,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES: _configured,
    types.TEXT_DOCUMENT_HOVER: _hover,
    types.TEXT_DOCUMENT_INLAY_HINT: _inlay_hints,
    types.TEXT_DOCUMENT_CODE_ACTION: _code_actions,
}
_OPTIONS = {types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionOptions(code_action_kinds=[_QUICK_FIX])}
