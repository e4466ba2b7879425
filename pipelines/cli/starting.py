"""A command that asks a model once spends its time on imports, so it leaves out those that it can."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def loading() -> Iterator[None]:
    """Imports make lasting objects, which the collector would search over and over, and once more at the exit."""
    was_enabled = gc.isenabled()
    gc.disable()
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or it searches every installed package for one
    try:
        keep_pandas_from_arrow()
        yield
    finally:
        if was_enabled:
            gc.enable()


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_pandas_from_arrow() -> None:
    """At its first array, Arrow imports pandas to see whether that is a Series. Failing that, it does not ask again."""
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        import_module("pyarrow").array([])
    finally:
        sys.meta_path.remove(finder)
