"""Changes to other packages that can be undone, and a way to make them when a package is imported."""

import functools
import importlib.abc
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from asynclint.compilers.records import UnsupportedVersionError


class Patches(ExitStack):
    """Makes changes, and undoes them in reverse order when it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._changed: set[tuple[int, str]] = set()

    def set(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute of a module, a class or an instance."""
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)
        self._changed.add((id(owner), name))

    def set_once(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute, unless these patches have set it before."""
        if (id(owner), name) not in self._changed:
            self.set(owner, name, value)

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        """Replaces a function or a method by `wrapper`, which gets the original as its first argument."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self.set(owner, name, wrapped)

    def set_environment(self, name: str, value: str | None) -> None:
        """Sets an environment variable, or removes it if `value` is None."""
        self.callback(_set_environment, name, os.environ.get(name))
        _set_environment(name, value)

    def after_import(self, name: str, install: Callable[[], None]) -> None:
        """Calls `install` as soon as a module has been imported: now, later or never."""
        if sys.modules.get(name) is not None:
            install()
            return
        finder = _Finder(name, install)
        sys.meta_path.insert(0, finder)
        self.callback(sys.meta_path.remove, finder)


def require_hooks(package: str, supported: str, names: Sequence[str]) -> None:
    """Raises `UnsupportedVersionError` unless each of `names`, written `module:attribute`, exists."""
    for name in names:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            version = getattr(sys.modules.get(package), "__version__", "of an unknown version")
            raise UnsupportedVersionError(
                f"cannot capture kernels from {package} {version}: it has no `{name.replace(':', '.')}`; "
                f"install {package} {supported}, or give the compiler's output to `asynclint check`"
            ) from error


def _set_environment(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class _Finder(importlib.abc.MetaPathFinder):
    """Finds one module as the finders after it would, and has `install` called once it has run."""

    def __init__(self, name: str, install: Callable[[], None]) -> None:
        self._name = name
        self._install = install

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(fullname, path, target):
                if spec.loader:  # a plain folder of that name has none
                    spec.loader = _Loader(spec, spec.loader, self._install)
                return spec
        return None


class _Loader(importlib.abc.Loader):
    """Runs a module with its real loader, and then calls `install`."""

    def __init__(self, spec: ModuleSpec, loader: importlib.abc.Loader, install: Callable[[], None]) -> None:
        self._spec = spec
        self._loader = loader
        self._install = install

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._install()
