"""The one way in which our own modules are loaded late. Imports decide a command's speed.

    from bulma_bus.mail import sending          # runs sending.py when `sending.send` is first used
    from bulma_bus.mail.sending import Draft    # runs it now

Both are ordinary imports to mypy and import-linter. A package turns this on with `load_on_use(__name__)`.

For the same reason, the files that everyday commands load set `TYPE_CHECKING = False` themselves, and import `typing`
only under it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class _Module:
    """Stands for a module until it is used. importlib's LazyLoader would do, but is not safe for threads in 3.11."""

    def __init__(self, name: str) -> None:
        self.__dict__["__name__"] = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(self._load(), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(self._load(), attribute, value)

    def _load(self) -> object:
        module = _import(self.__dict__["__name__"])
        # From now on its names are found at once, without coming here.
        object.__setattr__(self, "__dict__", vars(module))
        return module


def load_on_use(package: str, exports: dict[str, str] | None = None) -> None:
    """`exports` has the names that the package offers, by the module that defines them."""
    namespace = vars(sys.modules[package])

    def find(name: str) -> object:
        for module, names in (exports or {}).items():
            if name in names.split():
                return getattr(_import(f"{package}.{module}"), name)
        if _source(f"{namespace['__path__'][0]}/{name}"):
            return namespace.setdefault(name, _Module(f"{package}.{name}"))  # until the import puts the module there
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    namespace["__getattr__"] = find


def find_directly() -> None:
    """Spare our modules the search through every finder and suffix, which is a twentieth of a command.

    This changes how the process imports, so only the command line calls it.
    """
    from importlib.machinery import ModuleSpec, SourceFileLoader

    class Finder:
        def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
            if not (path and name.startswith("bulma_bus.")):
                return None
            stem = f"{path[0]}/{name.rpartition('.')[2]}"
            if (file := _source(stem)) is None:
                return None
            spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
            spec.has_location = True
            if file.endswith("/__init__.py"):
                spec.submodule_search_locations = [stem]
            return spec

    sys.meta_path.insert(0, Finder())


def _source(stem: str) -> str | None:
    """The file of the module or the package at this path."""
    for file in (f"{stem}.py", f"{stem}/__init__.py"):
        if os.access(file, os.F_OK):
            return file
    return None


def _import(name: str) -> object:
    __import__(name)
    return sys.modules[name]
