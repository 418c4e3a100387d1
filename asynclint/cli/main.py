"""Picks the command, and turns whatever stops it into a message and an exit code."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from asynclint import __version__
from asynclint.cli import check, explain, lower, lsp, run, timeline, verify
from asynclint.cli.console import EXIT_CLOSED_PIPE, EXIT_INTERRUPTED, EXIT_TROUBLE, complain, discard_stdout
from asynclint.project.errors import UsageError, show_traceback_if_asked
from asynclint.report.wording import printable
from asynclint.source.garbage import collect_seldom

# Each is a module with `add_arguments(parser)` and `run(args) -> int`. Its docstring is its help.
_COMMANDS = {
    "check": check,
    "run": run,
    "explain": explain,
    "lower": lower,
    "verify": verify,
    "lsp": lsp,
    "timeline": timeline,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A glob can put any file name among the arguments.
        self.exit(EXIT_TROUBLE, f"{self.prog}: error: {printable(message)}; see `{self.prog} --help`\n")


def main(argv: Sequence[str] | None = None) -> int:
    environment = dict(os.environ)
    # numpy's BLAS starts a thread per core on import, and nothing here uses it.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    collect_seldom()
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        args.environment = environment  # as the user set it, for a program that is run
        return int(_COMMANDS[args.command].run(args))
    except UsageError as error:
        complain(str(error))
        return EXIT_TROUBLE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        discard_stdout()
        return EXIT_CLOSED_PIPE
    except MemoryError:
        complain("ran out of memory; give it more, or check fewer or smaller files at once")
        return EXIT_TROUBLE
    except Exception as error:  # Python would exit with 1, which means findings
        complain(f"internal error, please report it: {type(error).__name__}: {error}")
        show_traceback_if_asked()
        return EXIT_TROUBLE
    finally:
        gc.freeze()  # spares the collections at exit


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="asynclint",
        description="A static checker for asynchronous global-to-LDS transfers in AMD GPU kernels.",
        allow_abbrev=False,
    )
    parser.add_argument("-V", "--version", action="version", version=f"asynclint {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    if argv and argv[0] in _COMMANDS:
        # Only a parser without subcommands takes paths on both sides of an option.
        command = commands.choices[argv[0]]
        is_ordered = "--" in argv or argv[0] == "run"  # what follows a program is its own
        parse = command.parse_args if is_ordered else command.parse_intermixed_args
        return parse(argv[1:], argparse.Namespace(command=argv[0]))
    return parser.parse_args(argv)
