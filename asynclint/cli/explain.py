"""List the rules, or print one rule's page."""

from argparse import ArgumentParser, Namespace

from asynclint.checks.rules import all_rules, rule, rule_ids
from asynclint.cli.console import EXIT_CLEAN, emit
from asynclint.project.errors import UsageError, unknown_name


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="such as read-before-wait")


def run(args: Namespace) -> int:
    if args.rule is None:
        width = max(map(len, rule_ids()))
        emit("".join(f"{each.id:{width}}  {each.level:7}  {each.summary}\n" for each in all_rules()))
    elif args.rule in rule_ids():
        emit(rule(args.rule).markdown)
    else:
        raise UsageError(unknown_name("rule", args.rule, rule_ids()))
    return EXIT_CLEAN
