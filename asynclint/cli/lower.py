"""Print the canonical ROCDL lowering of a file's transfer ops."""

from argparse import ArgumentParser, Namespace

from asynclint.cli import options
from asynclint.report.formats import FORMATS


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] FILE"
    parser.epilog = "Exit code: 0 if the file is lowered, 1 if an op is refused, 2 on any other trouble."
    parser.add_argument("path", metavar="FILE", help="an MLIR file, or - for stdin")
    options.add_target_options(parser)
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", metavar="FILE", help="write the lowering here, not to stdout")
    group.add_argument(
        "--format", choices=FORMATS, default="text", help="of the findings, on stderr (default: text)"
    )


def run(args: Namespace) -> int:
    from asynclint.checks.finding import FileResult
    from asynclint.cli.console import EXIT_CLEAN, EXIT_FINDINGS, emit, say
    from asynclint.cli.reporting import refuse_overwriting
    from asynclint.project.lowerings import Input, lower_input
    from asynclint.project.reading import read_text
    from asynclint.report.formats import render

    refuse_overwriting(args.output, [args.path])
    settings = options.make_resolver(args).settings(args.path)
    source = Input(args.path, read_text(args.path))
    lowered = lower_input(source, settings)
    if lowered.findings:
        lines = {source.path: source.text.split("\n")}
        for line in render(args.format, [FileResult(source.path, lowered.findings)], lines.get).splitlines():
            say(line)
    if lowered.text is None:
        return EXIT_FINDINGS
    emit(lowered.text, args.output)
    return EXIT_CLEAN
