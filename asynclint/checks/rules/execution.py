"""The rules for one op that goes wrong as it runs. `checks/faults.py` finds them."""

from asynclint.checks.rules.declaration import Rule

LDS_OUT_OF_BOUNDS = Rule(
    "lds-out-of-bounds",
    "error",
    remedy="make the buffer larger, or correct the LDS index",
    doubt="this transfer may leave its allocation or view",
)
SOURCE_OUT_OF_BOUNDS = Rule(
    "source-out-of-bounds",
    "error",
    remedy="keep the index in bounds, or load through a buffer, which gives zeros",
)
DIVERGENT_LDS_BASE = Rule(
    "divergent-lds-base",
    "error",
    remedy="give all lanes of a wave one value; the hardware takes the first active lane's",
    doubt="the LDS base or descriptor of this transfer may differ between lanes",
)
BARRIER_MISMATCH = Rule(
    "barrier-mismatch",
    "error",
    remedy="let all lanes of a wave reach each barrier, and follow each signal with one wait",
    doubt="the lanes or waves may disagree on this barrier",
)
UNWRITTEN_READ = Rule(
    "unwritten-read",
    "warning",
    "reads {bytes}, which nothing has written, and uses the value",
    "write those bytes too, with zeros for lanes that a mask leaves out, or select the value away",
)
