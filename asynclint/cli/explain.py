"""List the rules, or print one rule's page."""

from argparse import ArgumentParser, Namespace

from asynclint.checks.rules import RULES
from asynclint.cli.console import EXIT_CLEAN, emit
from asynclint.project.errors import UsageError, unknown_name


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="such as read-before-wait")


def run(args: Namespace) -> int:
    if args.rule is None:
        width = max(map(len, RULES))
        emit("".join(f"{each.id:{width}}  {each.level:7}  {each.summary}\n" for each in RULES.values()))
    elif args.rule in RULES:
        emit(RULES[args.rule].markdown)
    else:
        raise UsageError(unknown_name("rule", args.rule, RULES))
    return EXIT_CLEAN
