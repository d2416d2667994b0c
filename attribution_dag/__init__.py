"""How many conversions each marketing channel really caused."""

from importlib import import_module
from types import ModuleType

from attribution_dag.api import attribute, validate
from attribution_dag.errors import InputError, NotConverged

__all__ = ["InputError", "NotConverged", "attribute", "validate"]


def __getattr__(name: str) -> ModuleType:
    """Import a documented module on its first use, because it brings pandas with it."""
    if name in ("budget", "report"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
