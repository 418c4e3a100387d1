"""Short, stable names for lists of strings."""

from hashlib import sha256


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode("utf-8", "surrogatepass")).hexdigest()[:32]
