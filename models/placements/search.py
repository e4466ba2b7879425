"""`similar` to a photo or a phrase. The `joint` preset's encoder puts either among the products' photos."""

from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from windowshop.models.data.catalogue import Catalogue, Vectors
from windowshop.models.data.sessions import Flags, Floats, Prefixes
from windowshop.models.encoders.moments import unit_length
from windowshop.models.encoders.pca import Pca
from windowshop.models.encoders.weights import locate
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.topk import top_items
from windowshop.models.placements.baselines import Top

if TYPE_CHECKING:
    from windowshop.models.encoders.joint import JointEncoder

Photo = str | PathLike[str] | Image.Image

FORMATS = "JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP", "TIFF"  # Pillow starts other programs for some of the rest
LONGEST_PHRASE = 1000  # characters that are read; a text tower takes fewer


class Search:
    """Every item's score for one photo or phrase. An item without a photo has its pseudo-image."""

    def __init__(
        self,
        catalogue: Catalogue,
        record: Mapping[str, Any],
        folder: Path | None,
        photo: Photo | None,
        phrase: str | None,
        encoder: str | PathLike[str] | None = None,
    ) -> None:
        if (photo is None) == (phrase is None) or (phrase is not None and not phrase.strip()):
            raise ModelError("Give either a photo or a phrase.")
        features = record.get("config", {}).get("features", {})
        if not (features.get("joint") and folder):
            raise ModelError('`similar` takes a photo or a phrase only from a model made with `features = "joint"`.')
        if "image" not in catalogue.vectors:
            raise ModelError("This model holds no photo vectors. Ask one that reads photos, such as blend.")
        image = None if photo is None else _opened(photo)
        identity = record["encoders"]["image"]  # a hub's name and commit, or the hash of a folder
        project = next((above.parent for above in folder.parents if above.name == "store"), Path())
        name = str(Path(encoder).absolute()) if encoder else identity if "@" in identity else features["image"]
        towers = _encoder(name, project, identity)
        pca = _image_pca(folder)
        real = catalogue.vectors["image"]
        pseudo = catalogue.vectors.get("pseudo_image", real)
        if image is None:
            query = pca.as_query(unit_length(towers.encode_texts([str(phrase)[:LONGEST_PHRASE]]))[0])
            scores = [vectors.values @ query for vectors in (real, pseudo)]
        else:
            query = unit_length(pca.reduce(Vectors(towers.encode_photos([lambda: image]), np.ones(1, bool))).values)[0]
            scores = [vectors.values @ query * vectors.inverse_norms for vectors in (real, pseudo)]
        self._scores: Floats = np.where(real.present, *scores)
        self._findable = (real.present | pseudo.present) & catalogue.offered

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None) -> Top:
        findable = self._findable if allowed is None else self._findable & allowed
        return top_items(np.where(findable, self._scores, -np.inf)[None], k)


@lru_cache(maxsize=1)
def _encoder(name: str, project: Path, identity: str) -> "JointEncoder":
    weights = locate(name, project)
    if "@" not in identity and weights.identity != identity:
        raise ModelError(
            f"The encoder '{name}' is not the one that this model was made with. Restore it, or run again."
        )
    from windowshop.models.encoders.joint import JointEncoder

    return JointEncoder(weights)


@lru_cache(maxsize=1)
def _image_pca(folder: Path) -> Pca:
    try:
        rows = pq.read_table(folder / "pca.parquet").to_pylist()
    except OSError as error:
        raise ModelError(f"The PCA in {folder} cannot be read. Load the model again.") from error
    return Pca.from_row(next(row for row in rows if row["modality"] == "image"))


def _opened(photo: Photo) -> Image.Image:
    """Upright and on white, as the products' photos are stored."""
    try:
        if not isinstance(photo, Image.Image):
            with Image.open(photo, formats=FORMATS) as image:
                return _opened(image)
        upright = ImageOps.exif_transpose(photo)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ModelError(f"The photo cannot be read ({error}).") from error
    if upright.mode.startswith("I"):  # 16-bit grey
        upright = upright.convert("I").point(lambda value: value / 257)
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")).convert("RGB")
