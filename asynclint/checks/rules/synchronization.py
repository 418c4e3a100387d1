"""The rules for waits, marks and barriers that are missing, weak or needless, though no race is shown.

`checks/waits.py`, `checks/fragile.py`, `checks/lane_bases.py` and `fixes/tuning.py` find them.
"""

from asynclint.checks.rules.declaration import Rule

UNMARKED_TRANSFER = Rule(
    "unmarked-transfer",
    "warning",
    "no mark covers this transfer, so the wait at {wait} does not complete it",
    "add {mark} after the last transfer of the batch",
    is_fixable=True,
)
OUTSTANDING_AT_EXIT = Rule(
    "outstanding-at-exit",
    "warning",
    "this transfer may still be writing LDS when the kernel ends",
    "wait for all transfers before the kernel returns",
    doubt="this transfer may be in flight when the kernel ends",
    is_fixable=True,
)
FRAGILE_WAIT = Rule("fragile-wait", "warning", is_fixable=True, is_inconclusive=True)
INEFFECTIVE_WAIT = Rule("ineffective-wait", "note", "this wait completes nothing: {reason}")
OVERSTRICT_WAIT = Rule("overstrict-wait", "note", is_fixable=True, is_opt_in=True)
REDUNDANT_BARRIER = Rule("redundant-barrier", "note", is_fixable=True, is_opt_in=True)
