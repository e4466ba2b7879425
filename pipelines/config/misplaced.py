"""Where a key belongs. In TOML, a line that is added at the end of the file falls into the last table."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel


def where_it_belongs(key: str, dataset: str, parts: Iterable[type[BaseModel]]) -> str | None:
    """`parts` hold the keys of the data set's own table, which is named `dataset`."""
    tables = list(dict.fromkeys(table for part in parts for table in _tables_with(key, part, dataset)))
    if dataset in tables:
        return f"`{key}` belongs directly under [{dataset}], above its first sub-table"
    return f"`{key}` belongs under {' or '.join(f'[{table}]' for table in tables)}" if tables else None


def _tables_with(key: str, kind: Any, table: str) -> Iterator[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            if name == key:
                yield table
            yield from _tables_with(key, field.annotation, f"{table}.{name}")
    for alternative in get_args(kind):
        yield from _tables_with(key, alternative, table)
