"""Where everything lies below the folder that holds `windowshop.toml`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    """The paths of one data set. Caches are shared by all data sets of a project."""

    project: Path
    dataset: str

    @property
    def store(self) -> Path:
        return self.project / "store"

    @property
    def forgotten(self) -> Path:
        """Beside the config, so that a store which is deleted and made again still leaves those customers out."""
        return self.project / "windowshop.forgotten"

    @property
    def salt(self) -> Path:
        """Outside `folder`, which may be deleted while the models that hold customers' keys stay."""
        return self.store / "salts" / self.dataset

    @property
    def downloads(self) -> Path:
        return self.store / "downloads"

    @property
    def images(self) -> Path:
        return self.store / "images"

    @property
    def vectors(self) -> Path:
        return self.store / "vectors"

    @property
    def models(self) -> Path:
        return self.store / "models" / self.dataset

    @property
    def folder(self) -> Path:
        return self.store / "datasets" / self.dataset

    def table(self, name: str) -> Path:
        """`events`, `products`, `items`, `sessions` and so on."""
        return self.folder / f"{name}.parquet"

    def frame(self, name: str) -> Path:
        """A table that was handed over in memory: `events` or `items`."""
        return self.store / "frames" / f"{name}.parquet"

    def metadata(self, name: str) -> Path:
        return self.folder / f"{name}.json"
