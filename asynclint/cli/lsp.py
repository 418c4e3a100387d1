"""Run the language server on stdio."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from asynclint.cli import options

_MAX_DEBOUNCE = 60_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "An editor starts this command. Exit code: 0 after a shutdown request, else 1."
    options.add_target_options(parser)
    options.add_rule_options(parser)
    group = parser.add_argument_group("server")
    group.add_argument(
        "--debounce",
        type=_milliseconds,
        default=150,
        metavar="MS",
        help="the pause in typing after which a file is checked (default: %(default)s)",
    )
    group.add_argument("--stdio", action="store_true", help="changes nothing; some clients pass it")


def _milliseconds(text: str) -> int:
    if not text.isdecimal() or int(text) > _MAX_DEBOUNCE:
        raise ArgumentTypeError(f"expected milliseconds from 0 to {_MAX_DEBOUNCE}, not `{text}`")
    return int(text)


def run(args: Namespace) -> int:
    options.make_resolver(args)  # a bad flag stops the server before an editor relies on it

    from asynclint.server.stdio import serve

    return serve(lambda: options.make_resolver(args), args.debounce / 1000)
