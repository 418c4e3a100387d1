"""A static checker for asynchronous global-to-LDS transfers in AMD GPU kernels."""

__version__ = "0.1.0"
