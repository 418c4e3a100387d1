"""Follows branches, and waves that go separate ways."""
