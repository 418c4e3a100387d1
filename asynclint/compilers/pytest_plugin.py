"""Adds `--asynclint[=CHIP]` to pytest. Every pytest run imports this, so it loads nothing until asked."""

import pytest

_OPTION = "--asynclint"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("asynclint").addoption(
        _OPTION,
        nargs="?",
        const="",
        metavar="CHIP",
        help="fail each test that compiles a Triton or FlyDSL kernel with a race."
        " With a chip, such as gfx950, compile for it and launch nothing, which needs no GPU",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Starts the capture ahead of any `conftest.py`, since a library may ask for the chip on import."""
    early = early_config.known_args_namespace
    if early.asynclint is None:
        return
    from asynclint.compilers.capture import compilable_chip
    from asynclint.compilers.pytest_session import CheckedSession
    from asynclint.project.errors import UsageError
    from asynclint.target.chips import find_chip

    # In `pytest --asynclint tests`, the parser has taken the path for a chip.
    for index, word in enumerate(args[:-1]):
        if word == _OPTION and args[index + 1] == early.asynclint and not find_chip(early.asynclint):
            args[index] = f"{_OPTION}="
            early.file_or_dir.append(early.asynclint)
            early.asynclint = ""
    try:
        session = CheckedSession(compilable_chip(early.asynclint) if early.asynclint else None)
    except UsageError as error:
        raise pytest.UsageError(f"{_OPTION}: {error}") from None
    early_config.add_cleanup(session.close)
    early_config.pluginmanager.register(session, "asynclint-session")
