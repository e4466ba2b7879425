"""What `init` proposes, and what the parts of a proposal share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from windowshop.storage.autoconfig.contents import Contents
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.errors import DataError
from windowshop.storage.tables.table import listed

PREVIEW_CELLS = 200  # the cells of a column that are enough to see its kind


@dataclass
class Proposal:
    """`events` and `items` are the config's tables, as plain data."""

    events: dict[str, Any]
    items: dict[str, Any] | None = None
    dataset: dict[str, Any] = field(default_factory=dict)  # the keys of the data set's own table
    comments: dict[str, str] = field(default_factory=dict)  # by dotted key, which may be one to add
    contents: Contents = field(default_factory=Contents)

    def keys(self, table: str) -> dict[str, Any]:
        return self.items if table == "items" and self.items else self.events


def written_path(path: Path, project: Path) -> str:
    for whole, start in ((path.absolute(), project.absolute()), (path.resolve(), project.resolve())):
        if whole.is_relative_to(start):
            return whole.relative_to(start).as_posix()
    return path.resolve().as_posix()


def required(found: list[str], sample: Sample, what: str, usual_name: str) -> str:
    if not found:
        for column, cells in sample.values.items():
            if usual_name == "item_id" and any(cell.startswith("[{") for cell in cells[:PREVIEW_CELLS]):
                raise DataError(
                    f"No column of {sample.table.name} looks like {what}, and {listed([column])} holds lists as JSON "
                    "text. Export the table as JSON or Parquet with the lists nested, or unnest them in `query`."
                )
        raise DataError(
            f"No column of {sample.table.name} looks like {what}. Its columns are: {sample.table.listed_columns}. "
            f'Rename the right one to "{usual_name}", or name it in the config yourself.'
        )
    return found[0]
