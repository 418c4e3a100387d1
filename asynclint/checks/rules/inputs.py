"""The rules for an input as a whole: how far it could be checked, its comments, and its lowering."""

from asynclint.checks.rules.declaration import Rule

UNDECIDED = Rule("undecided", "warning", is_inconclusive=True)
SYNTAX_ERROR = Rule("syntax-error", "error", is_unchecked=True)
INTERNAL_ERROR = Rule(
    "internal-error",
    "error",
    "asynclint failed on the module that starts here, which {state}: {reason}",
    "this is a fault in asynclint; please report it, with the file",
    is_unchecked=True,
)
ASSUMED_TARGET = Rule("assumed-target", "note")
UNUSED_SUPPRESSION = Rule("unused-suppression", "warning")
LOWERING_MISMATCH = Rule("lowering-mismatch", "error")
