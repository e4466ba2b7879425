"""URLs that may hold a secret. Tables hold an alias of each, and one owner-only file leads back to the URLs."""

import json
from collections.abc import Sequence

import pyarrow as pa

from windowshop.storage.redaction import url_alias
from windowshop.storage.store.disk import DamagedError, replacing
from windowshop.storage.store.layout import Layout

FILE_NAME = "private_urls.json"


def hide_urls(products: pa.Table, layout: Layout) -> pa.Table:
    """Return `products` with aliases in `image`, having saved their URLs."""
    return with_images(products, hide(products["image"].to_pylist(), layout))


def with_images(products: pa.Table, images: Sequence[str | None]) -> pa.Table:
    return products.set_column(products.column_names.index("image"), "image", pa.array(images, pa.string()))


def hide(locations: Sequence[str | None], layout: Layout) -> list[str | None]:
    """The aliases of all of a data set's locations, whose URLs it saves."""
    aliases = [location and url_alias(location) for location in locations]
    urls = {alias: location for alias, location in zip(aliases, locations, strict=True) if alias != location}
    path = layout.folder / FILE_NAME
    if urls:
        with replacing(path) as temporary:
            temporary.touch(0o600)
            temporary.write_text(json.dumps(urls), encoding="utf-8")
    else:
        path.unlink(missing_ok=True)
    return aliases


def reveal_urls(locations: Sequence[str | None], layout: Layout) -> list[str | None]:
    """The locations with each alias replaced by its URL, where that is known. For the crawl alone."""
    path = layout.folder / FILE_NAME
    try:
        urls = dict(json.loads(path.read_text("utf-8", errors="replace"))) if path.exists() else {}
    except (ValueError, TypeError):
        raise DamagedError(f"{path} is damaged. Delete it and run again.") from None
    return [urls.get(location, location) for location in locations]
