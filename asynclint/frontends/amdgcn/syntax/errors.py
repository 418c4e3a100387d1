"""The one error that reading assembly raises."""


class AssemblyError(Exception):
    """Text that cannot be read. `offset` counts code points into the included `file`, or the main text."""

    def __init__(self, message: str, offset: int, file: str | None = None) -> None:
        super().__init__(message, offset, file)
        self.message = message
        self.offset = offset
        self.file = file

    def __str__(self) -> str:
        return self.message
