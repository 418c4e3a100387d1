"""Run a Python program, and check each kernel that Triton or FlyDSL compiles for it."""

from argparse import REMAINDER, ArgumentParser, Namespace
from typing import TYPE_CHECKING

from asynclint.cli import checking, options
from asynclint.project.errors import UsageError
from asynclint.report.wording import plural

if TYPE_CHECKING:
    from collections.abc import Callable

    from asynclint.checks.finding import ChunkResult, FileResult
    from asynclint.compilers.program import ProgramRun
    from asynclint.compilers.records import CompiledKernel
    from asynclint.project.plan import Plan
    from asynclint.project.tasks import Task
    from asynclint.target.chips import Chip


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] SCRIPT.py [ARGS...]\n       %(prog)s [options] -m MODULE [ARGS...]"
    parser.epilog = (
        "With --chipset, kernels are compiled for that chip, nothing is launched, and no GPU is needed."
        " Without it, the program runs on its GPU. Exit code: 0 if nothing reaches --fail-on, 1 if something"
        " does, 2 if the program fails or compiles no kernel, and on any other trouble."
    )
    parser.add_argument(
        "program", nargs=REMAINDER, metavar="SCRIPT.py", help="all that follows it goes to the program"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    options.add_target_options(parser)
    options.add_rule_options(parser)
    options.add_report_options(parser)
    checking.add_baseline_options(parser)

    group = parser.add_argument_group("kernels")
    group.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out the kernels that these Python files define",
    )
    group.add_argument("--timeline", metavar="FILE", help="also draw their pipelines, on this HTML page")
    checking.add_work_options(group)
    parser.set_defaults(source_locations=True)


def run(args: Namespace) -> int:
    from contextlib import suppress

    from asynclint.cli.reporting import refuse_overwriting
    from asynclint.compilers.checking import plan_kernels
    from asynclint.project.discovery import Discovery
    from asynclint.project.run import line_reader, run_plans
    from asynclint.project.suppressing import apply_source_suppressions

    words = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not words:
        raise UsageError("name a script, or a module with -m; see `asynclint run --help`")
    # What can be refused is refused before the program runs, which may take long.
    baseline, resolver = checking.stored_baseline(args), options.make_resolver(args)
    resolver.settings(words[0])
    outputs = (args.output, args.write_baseline, args.timeline)
    for output in outputs:
        refuse_overwriting(output, words[:1])
    is_excluded = Discovery(resolver, exclude=args.exclude).is_excluded
    cache = checking.cache_of(args)
    known: dict[Task, ChunkResult] = {}

    def check_ahead(kernel: CompiledKernel) -> None:
        """Uses the time in which the program compiles the next kernel."""
        with suppress(UsageError):  # it is raised again below
            if args.jobs != 1 and not is_excluded(kernel.source):
                run_plans(plan_kernels([kernel], resolver), cache=cache, known=known)

    kernels, problems = _compile(args, words, check_ahead)
    sources = {kernel.source for kernel in kernels}
    for output in outputs:
        refuse_overwriting(output, sources)
    excluded = set(filter(is_excluded, sources))
    plans = plan_kernels((each for each in kernels if each.source not in excluded), resolver)
    read_lines = line_reader(plans)
    files = apply_source_suppressions(checking.check_plans(args, plans, known=known), read_lines, resolver)
    problems += checking.unmet_options(args, files, resolver)
    remarks = checking.unlaunchable_remarks(plans)
    if args.timeline is not None:
        try:
            remarks.append(_write_timeline(args.timeline, words[0], plans, files))
        except UsageError as error:
            problems.append(str(error))
    return checking.conclude(
        args, files, read_lines, baseline, problems=problems, remarks=remarks, left_out=len(excluded)
    )


def _compile(
    args: Namespace, words: list[str], meanwhile: Callable[[CompiledKernel], None]
) -> tuple[list[CompiledKernel], list[str]]:
    """Runs the program for each chip. Returns its kernels, and why some may be missing."""
    from asynclint.compilers.program import run_program

    target, *arguments = words
    kernels, problems = [], []
    for chip in _chips(args):
        ran = run_program(
            target,
            arguments,
            is_module=args.is_module,
            chip=chip,
            environment=args.environment,
            meanwhile=meanwhile,
        )
        kernels += ran.kernels
        problems += _problems(ran, target, chip)
    return kernels, list(dict.fromkeys(problems))


def _write_timeline(path: str, title: str, plans: list[Plan], files: list[FileResult]) -> str:
    """Returns a remark on what was drawn."""
    from asynclint.compilers.drawing import drawings_of
    from asynclint.project.run import line_reader
    from asynclint.project.writing import write_file
    from asynclint.report.timeline.page import render_drawings

    drawings = drawings_of(plans, files)
    if not drawings:
        raise UsageError(f"{path} is not written, since no kernel has a pipeline to draw")
    page = render_drawings(title, drawings, line_reader(plans), in_source=True)
    write_file(path, page.encode(errors="backslashreplace"))
    return f"Drew {plural(sum(len(each.pipelines) for each in drawings), 'pipeline')} in {path}."


def _chips(args: Namespace) -> list[Chip | None]:
    """The program runs once for each. None stands for the machine's own GPU."""
    from asynclint.compilers.capture import compilable_chip
    from asynclint.project.settings import parse_chipsets

    return [compilable_chip(name) for name in parse_chipsets(args.chipset)] or [None]


def _problems(ran: ProgramRun, target: str, chip: Chip | None) -> list[str]:
    """Why the run may have missed kernels."""
    if ran.problems and not ran.kernels:
        return ran.problems
    program = f"`{target}` for {chip.name}" if chip else f"`{target}`"
    if ran.exit_code:
        end = f"exit code {ran.exit_code}" if ran.exit_code > 0 else f"signal {-ran.exit_code}"
        problem = f"{program} ended with {end}, after compiling {plural(len(ran.kernels), 'kernel')}"
        if ran.skipped_launch:
            problem += "; no kernel was launched, so any check of their results fails"
    elif not ran.kernels:
        problem = f"{program} compiled no Triton or FlyDSL kernel in its own process"
    else:
        return ran.problems
    if not chip and not ran.kernels:
        problem += "; with no GPU, put `--chipset CHIP` before the program"
    return [*ran.problems, problem]
