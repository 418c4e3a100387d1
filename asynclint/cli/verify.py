"""Prove that a lowering moves the same bytes, with the same synchronization."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from asynclint.cli import options
from asynclint.report.wording import plural


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] BEFORE [AFTER]"
    parser.epilog = "Exit code: 0 if all functions are equivalent, 1 if not, 2 on any other trouble."
    parser.add_argument("before", metavar="BEFORE", help="an MLIR file, or - for stdin")
    parser.add_argument("after", metavar="AFTER", nargs="?", help="its lowering (default: the canonical one)")
    options.add_target_options(parser)
    options.add_report_options(parser)


def run(args: Namespace) -> int:
    from asynclint.cli.reporting import refuse_overwriting, report
    from asynclint.project.errors import UsageError
    from asynclint.project.lowerings import Input, verify_inputs
    from asynclint.project.reading import read_text
    from asynclint.project.run import line_reader
    from asynclint.source.text import STDIN

    paths = [args.before] if args.after is None else [args.before, args.after]
    if paths == [STDIN, STDIN]:
        raise UsageError("only one of BEFORE and AFTER can be standard input")
    refuse_overwriting(args.output, paths)
    settings = options.make_resolver(args).settings(args.before)
    inputs = [Input(path, read_text(path)) for path in paths]
    files = verify_inputs(inputs[0], inputs[1] if inputs[1:] else None, settings)
    verdicts = Counter(kernel.verdict for kernel in files[-1].kernels)
    remark = (
        f"Compared {plural(verdicts.total(), 'function')}: {verdicts['proved']} equivalent,"
        f" {verdicts['faulty']} different, {verdicts['undecided']} undecided."
    )
    texts, read_other = dict(inputs), line_reader([])
    return report(
        args,
        files,
        lambda path: texts[path].split("\n") if path in texts else read_other(path),
        remarks=[remark],
    )
