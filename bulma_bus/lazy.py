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
        stem = f"{namespace['__path__'][0]}/{name}"
        if os.access(f"{stem}.py", os.F_OK) or os.access(f"{stem}/__init__.py", os.F_OK):
            return namespace.setdefault(name, _Module(f"{package}.{name}"))  # until the import puts the module there
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    namespace["__getattr__"] = find


def _import(name: str) -> object:
    __import__(name)
    return sys.modules[name]
