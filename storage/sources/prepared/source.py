"""A split that a paper published: its sessions, parts and test examples are taken as they are."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.base import IngestReport, Source
from windowshop.storage.sources.shop.settings import ItemsFile
from windowshop.storage.store.layout import Layout

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from windowshop.storage.sessions.summary import SplitReport

# The MMSBR authors name a pseudo-modality by its origin first: imgText is the text made from an image.
_MATRICES = {
    "text": "textMatrixpca.npy",
    "image": "imgMatrixpca.npy",
    "pseudo_text": "imgTextMatrixpca.npy",
    "pseudo_image": "textImgMatrixpca.npy",
}


class PreparedSource(Source):
    """The methods import their work when called, so that reading the config loads neither DuckDB nor Arrow."""

    is_published_split: ClassVar[bool] = True

    source: Literal["prepared"]
    path: str
    items: ItemsFile | None = None

    def fetch(self, layout: Layout) -> list[Path]:
        catalogue = self.items.files(layout.project) if self.items else []
        return [*self._split_files(layout), *catalogue, *self._matrix_files(layout).values()]

    def ingest(self, layout: Layout) -> IngestReport:
        from windowshop.storage.sources.prepared.ingest import write_published

        return write_published(*self._split_files(layout), self.items, layout, self.max_rejected)

    def image_folder(self, layout: Layout) -> Path | None:
        return self.items.photo_folder(layout.project) if self.items else None

    def split(self, settings: SplitSettings, layout: Layout) -> "SplitReport":
        """Write `sessions` and `items`. Keys that would change the published examples are errors."""
        from windowshop.storage.sources.prepared.ingest import save_published_split

        keys = settings.split_overrides() | {"protocol": settings.protocol}
        if refused := [key for key, value in keys.items() if value not in ("keep", "default")]:
            raise DataError(
                f"A prepared split is used as published, so {' and '.join(refused)} cannot change it. "
                "Remove that from the data set's table, or start from the raw files."
            )
        return save_published_split(layout)

    def feature_matrices(self, layout: Layout) -> "dict[str, NDArray[np.float32]]":
        """The MMSBR authors' four matrices, row for row with `items`, where the folder has them."""
        from windowshop.storage.sources.prepared.ingest import read_matrices

        files = self._matrix_files(layout)
        return read_matrices(files, layout) if files else {}

    def _folder(self, layout: Layout) -> Path:
        return layout.project / Path(self.path).expanduser()

    def _split_files(self, layout: Layout) -> tuple[Path, Path]:
        folder = self._folder(layout)
        # train.txt comes first because it is what the papers trained on.
        train = next((path for name in ("train.txt", "all_train_seq.txt") if (path := folder / name).is_file()), None)
        if train is None or not (folder / "test.txt").is_file():
            raise DataError(
                f"{folder} has no {'test.txt' if train else 'train.txt or all_train_seq.txt'}. "
                "Set path to the folder that holds test.txt and either train.txt or all_train_seq.txt."
            )
        return train, folder / "test.txt"

    def _matrix_files(self, layout: Layout) -> dict[str, Path]:
        files = {name: self._folder(layout) / file for name, file in _MATRICES.items()}
        missing = [path.name for path in files.values() if not path.is_file()]
        if 0 < len(missing) < len(files):
            raise DataError(
                f"{self._folder(layout)} has some of MMSBR's four feature matrices, but not {', '.join(missing)}. "
                "Add the rest, or remove them all."
            )
        return {} if missing else files
