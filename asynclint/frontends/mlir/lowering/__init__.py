"""Writes the canonical ROCDL lowering of the `amdgpu` transfer ops."""
