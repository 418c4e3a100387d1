"""The race rules: two accesses to the same LDS bytes that nothing orders. `checks/races.py` finds them."""

from asynclint.checks.rules.declaration import Rule

READ_BEFORE_WAIT = Rule(
    "read-before-wait", "error", "reads {bytes} while {other} may still be writing it", is_fixable=True
)
MISSING_BARRIER = Rule(
    "missing-barrier", "error", "reads {bytes} with no barrier since {other} wrote it", is_fixable=True
)
OVERWRITE_IN_USE = Rule(
    "overwrite-in-use", "error", "overwrites {bytes} while {other} may still be using it", is_fixable=True
)
PENDING_AT_BARRIER = Rule(
    "pending-at-barrier",
    "error",
    "{verb} {bytes} while {other} may still be pending, since the barrier between them does not wait for it",
    is_fixable=True,
)
CONFLICTING_WRITES = Rule(
    "conflicting-writes", "error", "writes {bytes} in no fixed order with {other}", is_fixable=True
)
