"""`source = "amazon"`: one category of the McAuley Lab's Amazon reviews, from disk or downloaded."""

from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import field_validator

from windowshop.storage.errors import DataError
from windowshop.storage.net.download import NotOnServerError, download
from windowshop.storage.redaction import redact_url
from windowshop.storage.sources.amazon.releases import RELEASES, Reviews
from windowshop.storage.sources.base import IngestReport, Source, files_named_after
from windowshop.storage.store.layout import Layout


class AmazonSource(Source):
    source: Literal["amazon"]
    category: str
    release: Literal[2014, 2018, 2023] = 2018
    reviews: Reviews | None = None  # by default 5-core, but all for 2023
    metadata: bool = True  # false runs on the reviews alone
    path: str | None = None  # a folder with files already on disk; it is only read
    base_url: str | None = None  # a mirror, in place of the publisher

    @field_validator("category")
    @classmethod
    def _as_in_file_names(cls, category: str) -> str:
        name = "_".join(category.replace("&", " and ").replace(",", " ").split())
        if not (name.isascii() and name.isidentifier()):
            raise ValueError('write it as in the file names, such as "Gift_Cards" or "Cell_Phones_and_Accessories"')
        return name

    def fetch(self, layout: Layout) -> list[Path]:
        release = RELEASES[self.release]
        reviews = release.reviews[self.reviews or next(iter(release.reviews))]
        # Before any download, which may take hours.
        self._check_on_disk(reviews, [name for one in RELEASES.values() for name in one.reviews.values()], layout)
        if self.metadata:
            self._check_on_disk(release.metadata, [one.metadata for one in RELEASES.values()], layout)
        files = [self._file(reviews, layout)]
        if self.metadata:
            try:
                files.append(self._file(release.metadata, layout))
            except DataError as error:
                raise DataError(f"{error} To run on the reviews alone, set `metadata = false`.") from error
        return files

    def ingest(self, layout: Layout) -> IngestReport:
        # Imported here, so that reading the config loads neither DuckDB nor Arrow.
        from windowshop.storage.sources.amazon.ingest import write_tables

        reviews, *metadata = self.fetch(layout)
        return write_tables(reviews, next(iter(metadata), None), RELEASES[self.release], layout, self.max_rejected)

    def watched_files(self, layout: Layout) -> list[Path]:
        """A download never changes, so only the user's own copies count."""
        return files_named_after(layout.project / Path(self.path).expanduser(), [self.category]) if self.path else []

    def protocol_defaults(self) -> dict[str, object]:
        return {"products_from_events": True}  # only reviewed products are kept

    def _file(self, template: str, layout: Layout) -> Path:
        remote = PurePosixPath(template.format(self.category))
        # A folder for each release, since 2014 and 2018 give their metadata the same name.
        target = layout.downloads / f"amazon{self.release}" / remote.name
        return self._on_disk(template, layout) or self._of_this_release(self._download(remote, target))

    def _check_on_disk(self, template: str, alternatives: list[str], layout: Layout) -> None:
        """Check the file in `path` or, if that is missing, those that other releases have in its place."""
        own = self._on_disk(template, layout)
        for path in filter(None, [own] if own else [self._on_disk(other, layout) for other in alternatives]):
            self._of_this_release(path)

    def _of_this_release(self, path: Path) -> Path:
        from windowshop.storage.sources.amazon.recognition import releases_like

        if years := " or ".join(map(str, releases_like(path, self.release))):
            raise DataError(
                f"{path} looks like a file of the {years} release, but `release` is {self.release}. Set `release` to "
                f"{years}, or move the file away. The reviews and the metadata must be of one release."
            )
        return path

    def _on_disk(self, template: str, layout: Layout) -> Path | None:
        if self.path is None:
            return None
        name = PurePosixPath(template.format(self.category)).name
        folder = layout.project / Path(self.path).expanduser()
        if not folder.is_dir():
            raise DataError(f"{folder} is not a folder. Set `path` to the folder that holds {name}, or remove it.")
        return next(filter(Path.is_file, (folder / name, folder / name.removesuffix(".gz"))), None)

    def _download(self, remote: PurePosixPath, target: Path) -> Path:
        base, mark, query = (self.base_url or RELEASES[self.release].base_url).partition("?")
        base = base.rstrip("/")
        urls = [f"{base}/{remote}{mark}{query}"]
        if self.base_url and remote.parent.name:  # a mirror may keep its files in one folder
            urls.append(f"{base}/{remote.name}{mark}{query}")
        for url in urls:
            try:
                return download(url, target)
            except NotOnServerError:
                continue
        raise DataError(
            f"There is no {' and no '.join(map(redact_url, urls))}. Check `category` (capitals matter, and names "
            f"differ between releases) and `release`, or put {remote.name} in a folder and name that in `path`."
        )
