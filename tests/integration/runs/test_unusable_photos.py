import loopback
import standins
from PIL import Image
from shop import IDS, configure, make_shop, run, windowshop
from stepwise import embed, stand_ins

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.features import photos
from windowshop.storage.images.blank import FILE_NAME
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import read_table

BLANK = IDS[3::3]
SHARING = IDS[2::3]


def spoil(project):
    for shade, item in enumerate(BLANK):
        Image.new("RGB", (40, 40) if shade else (1, 1), (shade * 30, 0, 0)).save(project / f"photos/{item}.jpg")
    for item in SHARING:
        standins.photo(99).save(project / f"photos/{item}.jpg")


def without(project, table, column):
    rows = read_table(project / f"store/datasets/shop/{table}.parquet").to_pylist()
    return [row["item_id"] for row in rows if row[column] is None]


def test_an_upgrade_drops_them_says_so_and_holds_nothing_back(tmp_path, weights, monkeypatch):
    project = make_shop(tmp_path, features=stand_ins(weights), models=["mmsbr"])
    spoil(project)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(photos, "screen", lambda crawled, *_: crawled)
        run(project)
    assert without(project, "image_vectors", "vector") == ["000"]

    summary = run(project)
    assert summary["held"] == [] and summary["computed"]["images"] == 0
    assert without(project, "image_vectors", "vector") == sorted(["000", *BLANK, *SHARING])
    assert without(project, "pseudo_image_vectors", "vector") == ["001"]  # which has no text
    live = read_table(load_dataset(project, "shop").registry.current() / "items.parquet")
    assert live["image"].to_pylist().count(False) == 1 + len(BLANK) + len(SHARING)
    for output in " ".join(summary["warnings"]), windowshop(project, "check").stdout:
        assert all(f"{item}.jpg" in output for item in BLANK) and "8 unrelated products share" in output


def test_stored_photos_are_screened_once_and_fetched_again_only_if_damaged(tmp_path, weights, monkeypatch):
    project = make_shop(tmp_path)
    spoil(project)
    with loopback.serve(project / "photos") as server:
        keys = {"features": stand_ins(weights), "models": ["mmsbr"], "items": {"image": server.url("{sku}.jpg")}}
        configure(project, crawl={"allow_hosts": [server.host], "recheck_seconds": 0}, **keys)
        embed(project)
        store = ImageStore(project / "store/images")
        (store.folder / FILE_NAME).unlink()
        store.path(store.put((project / "photos/004.jpg").read_bytes())).write_bytes(b"")
        server.hits.clear()
        assert embed(project) == {"images": 1}
        windowshop(project, "gc")
        monkeypatch.setattr(Image, "open", None)
        assert embed(project) == {}
    assert server.hits == {"004.jpg": 1}
    assert without(project, "image_vectors", "vector") == sorted(["000", *BLANK, *SHARING])
