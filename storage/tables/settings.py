"""The config keys that say where a table is and how it is written."""

import codecs
import glob
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from windowshop.storage.errors import DataError
from windowshop.storage.settings import Settings


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_texts(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(one) if isinstance(one, int | float) else one for one in values]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f'"{name}" is not an encoding. Examples: "utf-8", "cp1252", "shift_jis"') from None


# In the config, one name or a list of them.
Columns = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


# A folder stands for its files, and for those in partitions such as day=2024-03-01/.
PARTITIONS = "*=*/**/*"


def is_table_name(name: str) -> bool:
    """Excel leaves a `~$` lock file beside an open workbook, and Spark a `_SUCCESS` beside its parts."""
    return not name.startswith((".", "~$", "_SUCCESS"))


def is_bucket(path: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", path))


class TableSettings(Settings):
    """A file, a folder, a glob or a query. How the table is written is found from it when those keys are left out."""

    path: str = ""  # on this machine, or a bucket's URL
    database: str | None = Field(default=None, exclude=True, repr=False)  # it may hold a password
    query: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    delimiter: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    columns: tuple[str, ...] | None = None  # the names, in order, for a file without a header
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.path) == bool(self.database) or bool(self.database) != bool(self.query):
            raise ValueError("give either `path`, or `database` and `query`")
        return self

    @property
    def is_remote(self) -> bool:
        return bool(self.database) or is_bucket(self.path)

    def files(self, project: Path) -> list[Path]:
        """The files that `path` names, sorted: one file, those in a folder, or a glob's matches."""
        if self.is_remote:
            raise DataError('Only a data set with source = "files" reads a bucket or a database. Give a local `path`.')
        pattern = Path(self.path).expanduser()
        named = project / pattern
        if named.is_file():
            return [named]
        if named.is_dir():
            paths = sorted([*named.iterdir(), *named.glob(PARTITIONS)])
        else:
            paths = sorted(project / match for match in glob.glob(str(pattern), root_dir=project, recursive=True))  # noqa: PTH207
        found = [path for path in paths if path.is_file() and is_table_name(path.name)]
        if not found:
            raise DataError(f"No file matches {named}. Correct `path` in the config; it starts from {project}.")
        return found


class Match(Settings):
    """The cells that a filter means: those that meet any of these."""

    values: Texts = ()
    prefix: Texts = ()
    below: float | None = Field(default=None, allow_inf_nan=False)
    above: float | None = Field(default=None, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _bare_values(cls, given: object) -> object:
        return given if isinstance(given, dict | Match) else {"values": given}

    @model_validator(mode="after")
    def _not_empty(self) -> "Match":
        if not self.values and not self.prefix and self.below is None and self.above is None:
            raise ValueError("a filter needs a value, a list of values, or one of prefix, below and above")
        return self
