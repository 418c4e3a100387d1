"""The Python API. `docs/api.md` describes it."""

import os
from collections.abc import Iterable, Sequence

from asynclint.checks.finding import FileResult, Finding, Kernel
from asynclint.project.assumptions import assumption_problems
from asynclint.project.cache import Cache, default_folder
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.discovery import Discovery
from asynclint.project.errors import UsageError
from asynclint.project.fixing import FixResult, fix_text
from asynclint.project.lowerings import Input, Lowered, lower_input, verify_inputs
from asynclint.project.plan import Plan
from asynclint.project.reading import normalize
from asynclint.project.run import line_reader, read_inputs, run_plans
from asynclint.project.settings import flag_layer
from asynclint.report.presenting import in_source, presented

__all__ = [
    "FileResult",
    "Finding",
    "FixResult",
    "Kernel",
    "Lowered",
    "UsageError",
    "check_paths",
    "check_text",
    "fix_text",
    "lower_text",
    "verify_text",
]

StrPath = str | os.PathLike[str]


def _finished(
    files: list[FileResult], plans: list[Plan], resolver: ConfigResolver, source_locations: bool
) -> list[FileResult]:
    """Refuses assumptions that fit no kernel, and presents the findings as a report does."""
    if problems := assumption_problems(files, resolver):
        raise UsageError("\n".join(problems))
    read_lines = line_reader(plans)
    files = presented(files, read_lines, source_locations)
    return [in_source(file, read_lines) for file in files] if source_locations else files


def check_text(
    text: str,
    *,
    name: StrPath = "-",
    chipsets: Iterable[str] = (),
    workgroup_size: int | Sequence[int] | None = None,
    select: Iterable[str] = (),
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    assume: Iterable[str] = (),
    all_kernels: bool | None = None,
    source_locations: bool = False,
) -> FileResult:
    """Checks the text of a file, under the configuration that a file called `name` would have.

    Raises `UsageError` for a bad argument or configuration. Faults in the text are findings.
    """
    path = os.fspath(name)
    flags = flag_layer(chipsets, workgroup_size, select, extend_select, ignore, assume, all_kernels)
    resolver = ConfigResolver(flags)
    plans = [Plan(path, normalize(text), resolver.settings(path))]
    return _finished(run_plans(plans), plans, resolver, source_locations)[0]


def check_paths(
    paths: StrPath | Iterable[StrPath],
    *,
    chipsets: Iterable[str] = (),
    workgroup_size: int | Sequence[int] | None = None,
    select: Iterable[str] = (),
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    assume: Iterable[str] = (),
    all_kernels: bool | None = None,
    source_locations: bool = False,
    jobs: int = 1,
    cache: bool = False,
) -> list[FileResult]:
    """Checks files and folders as `asynclint check` does.

    Raises `UsageError` for a bad argument or configuration, an unreadable file or an empty folder.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not names:
        raise UsageError("no paths to check")
    if jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    flags = flag_layer(chipsets, workgroup_size, select, extend_select, ignore, assume, all_kernels)
    resolver = ConfigResolver(flags)
    discovery = Discovery(resolver)
    plans, unreadable = read_inputs(discovery.files(names), resolver)
    if problems := discovery.problems + unreadable:
        raise UsageError("\n".join(problems))
    files = run_plans(plans, jobs=jobs, cache=Cache(default_folder()) if cache else None)
    return _finished(files, plans, resolver, source_locations)


def lower_text(text: str, *, name: StrPath = "-", chipset: str | None = None) -> Lowered:
    """The canonical lowering of MLIR text. If an op is refused, there are findings and no text.

    Raises `UsageError` for a bad argument or configuration, or if several chipsets apply.
    """
    path = os.fspath(name)
    settings = ConfigResolver(flag_layer([chipset] if chipset else (), None, (), (), ())).settings(path)
    return lower_input(Input(path, normalize(text)), settings)


def verify_text(
    before: str,
    after: str | None = None,
    *,
    name: StrPath = "-",
    chipsets: Iterable[str] = (),
    workgroup_size: int | Sequence[int] | None = None,
) -> FileResult:
    """Compares MLIR text with its lowering, or without one, with its canonical lowering.

    The findings are located in `after`, but for those whose message starts with "in BEFORE".
    Raises `UsageError` for a bad argument or configuration.
    """
    path = os.fspath(name)
    settings = ConfigResolver(flag_layer(chipsets, workgroup_size, (), (), ())).settings(path)
    lowered = None if after is None else Input(path, normalize(after))
    *earlier, result = verify_inputs(Input(path, normalize(before)), lowered, settings)
    marked = [f._replace(message=f"in BEFORE: {f.message}") for each in earlier for f in each.findings]
    return result._replace(findings=(*marked, *result.findings))
