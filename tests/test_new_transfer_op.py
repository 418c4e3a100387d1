"""One entry in the table of transfer ops is all that a new one needs."""

from asynclint import check_text
from asynclint.semantics.transfer_ops import TRANSFER_OPS, TransferOp
from asynclint.target.queues import Family

KERNEL = """
llvm.mlir.global external @tile() {addr_space = 3 : i32} : !llvm.array<256 x i8>
llvm.func @k(%source: !llvm.ptr<1>)
    attributes {rocdl.kernel, rocdl.reqd_work_group_size = array<i32: 64, 1, 1>} {
  %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
  rocdl.teleport %source, %tile, 4, 0, 0 : !llvm.ptr<1>, !llvm.ptr<3>
  rocdl.asyncmark
  rocdl.wait.asyncmark COUNT
  %word = llvm.load %tile : !llvm.ptr<3> -> i32
  llvm.store %word, %source : i32, !llvm.ptr<1>
  llvm.return
}
"""


def outcome(count):
    result = check_text(KERNEL.replace("COUNT", str(count)), chipsets=["gfx950"])
    return [kernel.verdict for kernel in result.kernels], {each.rule for each in result.findings}


def test_a_made_up_transfer_op_is_checked(monkeypatch):
    assert outcome(1) == ([], set())
    monkeypatch.setitem(TRANSFER_OPS, "amdgcn.teleport", TransferOp(Family.ASYNC, "global pointer"))
    assert outcome(0) == (["proved"], set())
    verdicts, rules = outcome(1)
    assert verdicts == ["faulty"]
    assert "read-before-wait" in rules
