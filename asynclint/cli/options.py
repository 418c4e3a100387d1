"""Groups of options that several commands share, and what they turn into."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

from asynclint.report.formats import FORMATS
from asynclint.report.wording import LEVELS

if TYPE_CHECKING:
    from asynclint.project.config_resolver import ConfigResolver


def add_target_options(parser: ArgumentParser) -> None:
    """Adds the options that every command with an input has. `make_resolver` reads them."""
    group = parser.add_argument_group("target and configuration")
    group.add_argument(
        "--chipset",
        action="append",
        default=[],
        metavar="CHIP",
        help="such as gfx942 or mi355x; may be repeated (default: what the file names)",
    )
    group.add_argument("--workgroup-size", metavar="X[,Y,Z]", help="threads (default: what the file states)")
    group.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="EXPR",
        help="what holds for integer arguments, such as 'K >= 64' or 'arg2 %% 64 == 0'; may be repeated",
    )
    group.add_argument("--config", metavar="FILE", help="use this configuration, not the nearest one")
    group.add_argument("--isolated", action="store_true", help="use no configuration file")
    parser.set_defaults(select=[], extend_select=[], ignore=[], all_kernels=None)


def add_rule_options(parser: ArgumentParser) -> None:
    """Adds the options that select rules. `make_resolver` reads them."""
    group = parser.add_argument_group("rules (lists with commas; `asynclint explain` names them)")
    for flag, text in (
        ("--select", "report only these rules, or ALL, and what is not decided"),
        ("--extend-select", "report these rules too"),
        ("--ignore", "do not report these rules"),
    ):
        group.add_argument(flag, action="append", default=[], metavar="RULES", help=text)
    group.add_argument(
        "--all-kernels", action=BooleanOptionalAction, help="also check kernels that use LDS with no transfer"
    )


def add_report_options(parser: ArgumentParser) -> None:
    """Adds the options that `reporting.report` reads."""
    group = parser.add_argument_group("report")
    group.add_argument("--format", choices=FORMATS, default="text", help="(default: text)")
    group.add_argument("-o", "--output", metavar="FILE", help="write the report here, not to stdout")
    group.add_argument(
        "--fail-on",
        choices=(*LEVELS, "never"),
        default="warning",
        help="the lowest level that makes the exit code 1 (default: warning)",
    )
    group.add_argument(
        "--source-locations",
        action="store_true",
        help="report at the Python line that an op came from, where that file is there",
    )
    group.add_argument("-q", "--quiet", action="store_true", help="print no progress and no closing line")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive integer, not `{text}`")
    return int(text)


def make_resolver(args: Namespace) -> ConfigResolver:
    from asynclint.project.config import Config, load_config
    from asynclint.project.config_resolver import ConfigResolver
    from asynclint.project.errors import UsageError
    from asynclint.project.settings import flag_layer

    rules = args.select, args.extend_select, args.ignore
    flags = flag_layer(args.chipset, args.workgroup_size, *rules, args.assume, args.all_kernels)
    if args.config is None:
        return ConfigResolver(flags, Config() if args.isolated else None)
    if args.isolated:
        raise UsageError("--config and --isolated exclude each other")
    return ConfigResolver(flags, load_config(args.config))
