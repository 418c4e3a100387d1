"""The lines that a chart is drawn against: those of the checked text, or of the kernel's source."""

from collections.abc import Sequence

from asynclint.checks.finding import FileResult, Finding, common_start
from asynclint.report.pipeline.model import Pipeline
from asynclint.report.places import Place, Workspace
from asynclint.report.source_view import SourceView
from asynclint.source.text import Location


class Listing:
    """The checked text."""

    def __init__(self, lines: Sequence[str], path: str = "") -> None:
        self.lines = lines
        self.path = path  # if it is not the checked file

    def locate(self, location: Location) -> Location:
        return location

    def finding(self, finding: Finding) -> Finding:
        return finding

    def pipeline(self, pipeline: Pipeline) -> Pipeline:
        ops = tuple(op._replace(location=self.locate(op.location)) for op in pipeline.ops)
        return pipeline._replace(location=self.locate(pipeline.location), ops=ops)


class SourceListing(Listing):
    """The innermost function of the source that holds a whole pipeline."""

    def __init__(self, workspace: Workspace, file: FileResult, pipeline: Pipeline) -> None:
        self._workspace, self._file = workspace, file
        own = (op.location for op in pipeline.ops if op.location.origins != pipeline.location.origins)
        chains = [calls for location in own if (calls := workspace.calls(file, location))]
        self._depth = min([len(common_start(*chains)), *(len(calls) - 1 for calls in chains)])
        path = chains[0][self._depth].path if chains else ""
        # An op with no line in that file stands at the kernel's line, or else at the first.
        places = (*workspace.calls(file, pipeline.location), *(calls[self._depth] for calls in chains))
        self._default = next((place for place in places if place.path == path), Place(path, 1, 1, 1, 1))
        super().__init__((workspace.lines(path) or ()) if path else (), path)

    def locate(self, location: Location) -> Location:
        calls = self._workspace.calls(self._file, location)[self._depth :]
        place = calls[0] if calls and calls[0].path == self.path else self._default
        return Location(*place[1:])

    def finding(self, finding: Finding) -> Finding:
        reworded = SourceView(self._workspace, self._file, finding).reworded()
        return reworded._replace(location=self.locate(finding.location))
