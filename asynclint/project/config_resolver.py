"""Finds the configuration nearest to each file, and joins it with the flags."""

import os

from asynclint.project.config import Config, config_in
from asynclint.project.settings import Layer, Settings, settle


class ConfigResolver:
    """Gives each file its settings. It remembers what it read, so make a new one to see edits."""

    def __init__(self, flags: Layer, config: Config | None = None) -> None:
        """With a `config`, no configuration file is looked for."""
        self._flags = flags
        self._fixed = config
        self._configs: dict[str, Config] = {}

    def config(self, folder: str) -> Config:
        """The configuration for the entries of an absolute folder."""
        if self._fixed is not None:
            return self._fixed
        if folder not in self._configs:
            parent = os.path.dirname(folder)
            found = config_in(folder)
            self._configs[folder] = found or (Config() if parent == folder else self.config(parent))
        return self._configs[folder]

    def settings(self, path: str, *defaults: Layer) -> Settings:
        """The settings of a file, which need not exist: `-` gets those of the working directory."""
        path = os.path.abspath(path)
        return settle([*defaults, *self.config(os.path.dirname(path)).layers(path)], self._flags)
