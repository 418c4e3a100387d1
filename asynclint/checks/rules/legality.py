"""The rules for what a chip cannot do, or a lowering rejects. `checks/legality.py` finds them."""

from asynclint.checks.rules.declaration import Rule

UNSUPPORTED_OP = Rule("unsupported-op", "error")
TRANSFER_WIDTH = Rule("transfer-width", "error")
IMMEDIATE_RANGE = Rule("immediate-range", "error")
ADDRESS_SPACE = Rule("address-space", "error")
INDEX_RANK = Rule("index-rank", "error")
MEMREF_LAYOUT = Rule("memref-layout", "error")
ELEMENT_TYPE = Rule("element-type", "error")
TDM_DESCRIPTOR = Rule("tdm-descriptor", "error")
LDS_CAPACITY = Rule("lds-capacity", "error")
