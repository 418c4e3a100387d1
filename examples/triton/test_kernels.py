"""Ordinary tests, written for a GPU. `pytest --asynclint=gfx950` checks their kernels without one."""

import pytest
import torch
from column_sums import column_sums
from tile_product import tile_product


@pytest.mark.parametrize("stages", [2, 3])
def test_tile_product(stages):
    left, right = torch.randn(64, 512, device="cuda").half(), torch.randn(512, 64, device="cuda").half()
    expected = left.float() @ right.float()
    torch.testing.assert_close(tile_product(left, right, stages), expected, atol=1e-2, rtol=1e-2)


def test_column_sums():
    rows = torch.randn(100, 256, device="cuda")
    torch.testing.assert_close(column_sums(rows), rows.sum(0), atol=1e-3, rtol=1e-3)
