"""The rows of the scalar and vector ALUs. The meanings are those of AMD's CDNA and RDNA guides."""

from asynclint.frontends.amdgcn.alu import packed, scalar, vector
from asynclint.frontends.amdgcn.alu.comparisons import comparison_row
from asynclint.frontends.amdgcn.alu.results import pure

__all__ = ["ROWS", "comparison_row", "pure"]

ROWS = scalar.ROWS | vector.ROWS | packed.ROWS
