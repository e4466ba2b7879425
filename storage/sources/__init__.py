"""The kinds of `source` in the config. A new one is a subclass of `Source` in a module of this folder."""

import pkgutil
from functools import cache
from importlib import import_module
from inspect import isabstract
from typing import get_args

from windowshop.storage.sources.base import Source


@cache
def source_kinds() -> dict[str, type[Source]]:
    """By the value of their `source` key. A folder offers those that its `__init__` imports."""
    modules = (import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    classes = (value for module in modules for value in vars(module).values() if isinstance(value, type))
    kinds = (kind for kind in classes if issubclass(kind, Source) and not isabstract(kind))
    return {get_args(kind.model_fields["source"].annotation)[0]: kind for kind in kinds}
