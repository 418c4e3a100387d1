"""Checks the kernels in `fixtures/` against the findings written beside their lines.

The comment `expect: RULE` ends the first line of the op where RULE is reported. Commas separate several
rules, and `RULE(warning)` gives a level other than the rule's own. Every error and warning must be
expected. Notes are compared only for the rules that the file expects somewhere.
"""

import re
import shutil
from functools import cache
from pathlib import Path

import pytest

from asynclint.api import check_paths, check_text
from asynclint.checks.rules import RULES
from asynclint.frontends import FRONTENDS, frontend_of

FIXTURES = Path(__file__).parent.parent / "fixtures"

_EXPECTATION = re.compile(r"(?://|;) expect: (.*)")
_ENTRY = re.compile(r"([a-z-]+)(?:\((error|warning|note)\))?")
_SPLIT = "\n// -----\n"
_RUN_LINE = re.compile(r"^ *// RUN:.*\n", re.MULTILINE)
_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING})|//.*")
_TOKEN = re.compile(
    rf"""
    {_STRING}
    | [\#!][\w.$]+<?                          # MLIR allows no space before a dialect's `<`
    | 0x[0-9A-Fa-f]+\b
    | (?:(?:\d+|\?)x)+(?:[a-z]\w*)?           # a shape
    | [%^@][\w.$]+(?:\#\d+)?
    | -?\d[\w.]* | [\w.$]+ | -> | \S
    """,
    re.VERBOSE,
)

_LLVM_TOKEN = re.compile(r';.*|([%@!#c]?"[^"]*"|[%@!#]?[-\w$.]+:?|!\{|\S)')

every_fixture = pytest.mark.parametrize(
    "path",
    sorted(path for frontend in FRONTENDS for path in FIXTURES.rglob(f"*{frontend.suffixes[0]}")),
    ids=lambda path: path.relative_to(FIXTURES).as_posix(),
)


def read(path):
    return path.read_text(encoding="utf-8")


def expectations(text):
    """The (line, rule, level) of each expected finding."""
    expected = []
    for number, line in enumerate(text.splitlines(), start=1):
        for entry in comment[1].split(",") if (comment := _EXPECTATION.search(line)) else ():
            name, level = _ENTRY.fullmatch(entry.strip()).groups()
            expected.append((number, name, level or RULES[name].level))
    return sorted(expected)


def placed(findings):
    return sorted((finding.location.line, finding.rule, finding.level) for finding in findings)


def unplaced(findings):
    return sorted((finding.rule, finding.level, finding.op) for finding in findings)


@cache
def findings_of(path):
    findings = check_text(read(path), name=path).findings
    # Two runs that both crash would otherwise agree.
    assert [finding.message for finding in findings if finding.rule == "internal-error"] == []
    return findings


def relaid(chunk, separator):
    """The chunk's tokens joined by `separator`. Of its comments only RUN lines stay: they name the chip."""
    code = _COMMENT.sub(lambda match: match[1] or "", chunk)
    return "".join(_RUN_LINE.findall(chunk)) + separator.join(_TOKEN.findall(code))


def with_other_scripts(text):
    marker = frontend_of(text).comment_markers[0]
    comment = f" {marker} 共有メモリ, барьер, انتظار 🌊 {{"
    return re.sub(rf"(?m)^(?!.*{marker}).*$", lambda line: line[0] + comment, text)


@every_fixture
def test_findings_are_the_expected_ones(path):
    expected = expectations(read(path))
    named = {name for _, name, _ in expected}
    found = [finding for finding in findings_of(path) if finding.level != "note" or finding.rule in named]
    assert placed(found) == expected, "\n".join(f"{each.location.line}: {each.message}" for each in found)


@every_fixture
@pytest.mark.parametrize("separator", [" ", "\n"], ids=["one-line", "token-per-line"])
def test_line_breaks_change_nothing(path, separator):
    if path.suffix == ".s":  # each instruction has a line, but its blanks are free
        text = read(path).replace(", ", " ,  " if separator == " " else ",").replace("\n  s_", "\n\ns_")
    elif path.suffix == ".ll":
        text = separator.join(filter(None, _LLVM_TOKEN.findall(read(path))))
    else:
        text = _SPLIT.join(relaid(chunk, separator) for chunk in read(path).split(_SPLIT))
    assert unplaced(check_text(text, name=path).findings) == unplaced(findings_of(path))


@every_fixture
def test_file_conventions_change_nothing(path, tmp_path):
    text = read(path)
    variants = {
        "crlf": text.replace("\n", "\r\n"),
        "byte-order-mark": "\ufeff" + text,
        "tabs": text.replace("  ", "\t"),
        "no-final-newline": text.rstrip("\n"),
        "other-scripts": with_other_scripts(text),
    }
    for name, variant in variants.items():
        (tmp_path / f"{name}{path.suffix}").write_bytes(variant.encode())
    for configuration in path.parent.glob("*.toml"):
        shutil.copy(configuration, tmp_path)
    found = {Path(result.path).stem: placed(result.findings) for result in check_paths(tmp_path)}
    assert found == dict.fromkeys(variants, placed(findings_of(path)))


def test_each_rule_has_a_fixture():
    expected = {name for path in FIXTURES.rglob("*.mlir") for _, name, _ in expectations(read(path))}
    opt_in = {"overstrict-wait", "redundant-barrier"}
    not_about_a_kernel = {"internal-error", "lowering-mismatch", "unused-suppression"}
    assert set(RULES) - expected == opt_in | not_about_a_kernel
