"""Finds a folder of photos beside a catalogue."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".avif")
_ENTRIES_PER_FOLDER = 2000  # so that a large folder of other things is not searched to its end


def find_template(beside: Path, column: str, ids: Collection[str]) -> tuple[Path, str] | None:
    """Return a folder whose photos are named after IDs, and the template of their paths within it."""
    unpadded = {one.lstrip("0"): one for one in ids if one.isdigit()}
    templates: Counter[tuple[Path, str]] = Counter()
    for photo in _photos(beside):
        stem = photo.stem
        if stem not in ids and stem.lstrip("0") not in unpadded:
            continue
        padding = "" if stem in ids else f"0>{len(stem)}"
        folder = photo.parent
        name = f"{{{column}{':' if padding else ''}{padding}}}{photo.suffix}"
        if folder != beside and stem.startswith(folder.name):
            name = f"{{{column}:{padding}.{len(folder.name)}}}/{name}"
            folder = folder.parent
        templates[folder, name] += 1
    return templates.most_common(1)[0][0] if templates else None


def find_folder(beside: Path, paths: Collection[str]) -> Path | None:
    """The folder, `beside` or one within it, that holds most of these relative paths."""
    candidates = dict.fromkeys([beside, *_folders(beside)], paths)
    for media in "media/catalog/product", "pub/media/catalog/product":  # Magento's, whose paths start with a slash
        candidates[beside / media] = [path.lstrip("/") for path in islice(paths, 50)]
    found = {
        folder: sum(os.path.isfile(folder / path) for path in islice(own, 50))  # noqa: PTH113 (never raises)
        for folder, own in candidates.items()
    }
    best = max(found, key=found.__getitem__)
    return best if found[best] else None


def _folders(beside: Path) -> list[Path]:
    return sorted(path for path in beside.iterdir() if not path.name.startswith(".") and path.is_dir())


def _photos(beside: Path) -> Iterator[Path]:
    for paths in [beside.iterdir(), *(folder.rglob("*") for folder in _folders(beside))]:
        yield from (path for path in islice(paths, _ENTRIES_PER_FOLDER) if path.suffix.lower() in PHOTO_SUFFIXES)
