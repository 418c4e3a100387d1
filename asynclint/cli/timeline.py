"""Draw each kernel's pipeline on one HTML page."""

from argparse import ArgumentParser, Namespace

from asynclint.cli import options
from asynclint.cli.console import EXIT_CLEAN, EXIT_TROUBLE, complain, emit, say
from asynclint.project.errors import UsageError, unknown_name
from asynclint.report.wording import headline, plural


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Exit code: 0 if the page is written, with or without hazards, and 2 on any trouble."
    parser.add_argument("file", metavar="FILE", help="a file that `check` reads, or - for stdin")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the page here, not to stdout")
    parser.add_argument("--function", metavar="NAME", help="draw this kernel only")
    parser.add_argument(
        "--source-locations", action="store_true", help="draw against the Python or HIP lines"
    )
    options.add_target_options(parser)
    options.add_rule_options(parser)


def run(args: Namespace) -> int:
    from asynclint.checks.chunk import CheckedFunction
    from asynclint.checks.rules.inputs import INTERNAL_ERROR
    from asynclint.cli.reporting import refuse_overwriting
    from asynclint.project.plan import Plan
    from asynclint.project.reading import read_text
    from asynclint.project.run import line_reader
    from asynclint.project.tasks import run_task
    from asynclint.report.pipeline.describe import describe_function
    from asynclint.report.pipeline.model import Pipeline
    from asynclint.report.timeline.page import Drawing, render_drawings
    from asynclint.source.text import STDIN

    refuse_overwriting(args.output, [args.file])
    settings = options.make_resolver(args).settings(args.file)
    text, path = read_text(args.file), "standard input" if args.file == STDIN else args.file
    plan = Plan(args.file, text, settings)
    name = None if args.function is None else args.function.removeprefix("@")
    pipelines: list[Pipeline] = []

    def describe(checked: CheckedFunction) -> None:
        if name in (None, checked.reporter.name):
            pipelines.extend(describe_function(checked))

    # IREE prints one dump for each dispatch. Only a log shows one kernel twice.
    results = {}
    dumped: set[tuple[str, tuple[str, ...]]] = set()
    for task in plan.tasks:
        results[task] = run_task(task, describe)
        kernels = {(kernel.name, kernel.chipsets) for kernel in results[task].kernels if kernel.transfers}
        if task.chunk.banner:
            if not dumped.isdisjoint(kernels):
                raise UsageError(f"{path} is a pass log; copy the dump to draw into a file of its own")
            dumped |= kernels
    result = plan.finish(results)
    if crash := next((finding for finding in result.findings if finding.rule == INTERNAL_ERROR.id), None):
        complain(f"{path}:{crash.location.line}: {headline(crash)}")
        return EXIT_TROUBLE
    names = [kernel.name for kernel in result.kernels if kernel.verdict != "no-transfers"]
    if name is not None and names and name not in names:
        raise UsageError(unknown_name("kernel", name, names))
    findings = [finding for finding in result.findings if name is None or finding.function in (name, "")]
    if not pipelines:
        cause = next((finding for finding in findings if finding.level != "note"), None)
        why = f"line {cause.location.line}: {headline(cause)}" if cause else "no function has a transfer"
        raise UsageError(f"{path} has no pipeline to draw: {why}")
    drawing = Drawing(result._replace(findings=tuple(findings)), pipelines)
    emit(render_drawings(path, [drawing], line_reader([plan]), in_source=args.source_locations), args.output)
    say(f"Drew {plural(len(pipelines), 'pipeline')}, with {plural(len(findings), 'finding')}.")
    return EXIT_CLEAN
