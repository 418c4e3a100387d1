"""Decodes the ops of each dialect."""
