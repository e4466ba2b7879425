"""What the challenge data sets share: files of known names, in a place that the user gives."""

from pathlib import Path, PurePosixPath
from typing import ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import redact_url
from windowshop.storage.sources.base import Source, files_named_after
from windowshop.storage.store.layout import Layout


class ClickLogSource(Source):
    """The methods import their work when called, so that reading the config loads neither DuckDB nor Arrow."""

    FILES: ClassVar[tuple[str, ...]]  # the clicks, then those that may be missing

    path: str | None = None  # the clicks, a folder or an archive
    url: str | None = None  # the clicks or an archive
    sha256: str | None = Field(default=None, pattern="^[0-9a-fA-F]{64}$")  # of what `url` gives

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError(f"give either `path` or `url`, leading to {self.FILES[0]} or an archive that holds it")
        if "://" in (self.path or ""):
            raise ValueError("an address goes in `url`, not in `path`")
        if self.sha256 and not self.url:
            raise ValueError("`sha256` checks a download, so it needs `url`")
        return self

    def fetch(self, layout: Layout) -> list[Path]:
        return list(self.locate(layout).values())

    def watched_files(self, layout: Layout) -> list[Path]:
        """A download never changes, so only the user's own copies count."""
        return files_named_after(layout.project / Path(self.path).expanduser(), self.FILES) if self.path else []

    def locate(self, layout: Layout) -> dict[str, Path]:
        """Those of `FILES` that are there, downloaded and unpacked as needed."""
        from windowshop.storage.net.download import download
        from windowshop.storage.sources.clicks.archives import find_files
        from windowshop.storage.store.disk import digest

        if self.url:
            name = PurePosixPath(urlsplit(redact_url(self.url)).path).name.strip(".") or self.FILES[0]
            place = download(self.url, layout.downloads / digest(self.url, self.sha256) / name, sha256=self.sha256)
        else:
            place = layout.project / Path(self.path or "").expanduser()
        found = find_files(place, self.FILES, layout.downloads / "unpacked") if place.exists() else {}
        if self.FILES[0] not in found:
            problem = f"holds no {self.FILES[0]}" if place.exists() else "does not exist"
            raise DataError(
                f"{redact_url(self.url) if self.url else place} {problem}. "
                f"Set `path` to {self.FILES[0]}, its folder or its archive, or `url` to a copy."
            )
        return found
