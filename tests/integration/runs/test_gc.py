"""`windowshop gc` removes what nothing needs, and nothing else."""

import shutil
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest
import standins
from filelock import FileLock
from shop import configure, make_shop, run, windowshop, write_csv
from stepwise import embed, replace_in, stand_ins

from windowshop.models import load
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.storage.store import compaction
from windowshop.storage.store.compaction import Compaction
from windowshop.storage.store.disk import read_table, write_table
from windowshop.storage.store.embedding_cache import EmbeddingCache, parts


@pytest.fixture(scope="module")
def changed(tmp_path_factory, weights):
    """Run twice. In between, a title and a photo were replaced and a session came; each run's model was served."""
    keys = {"features": stand_ins(weights), "models": ["mmsbr"], "settings": {"mmsbr": {"max_epochs": 1, "layers": 1}}}
    home = make_shop(tmp_path_factory.mktemp("gc"), **keys)
    run(home)
    replace_in(home / "products.csv", "green boot", "olive boot")
    standins.photo(99).save(home / "photos/005.jpg")
    write_csv(home / "events.csv", [["late", f"00{item}", f"2024-03-21 08:0{item}:00"] for item in (2, 3)], "a")
    run(home)
    windowshop(home, "publish")
    return home


@pytest.fixture
def home(changed, tmp_path):
    return shutil.copytree(changed, tmp_path / "shop")


def files(home, pattern="**/*"):
    return {path: path.read_bytes() for path in (home / "store").glob(pattern) if path.is_file()}


def held(home):
    """The rows in the caches, and the photos."""
    return sum(len(read_table(part)) for part in files(home, "vectors/*/*.parquet")), len(files(home, "images/*/*"))


def gc(home, *options):
    return windowshop(home, "gc", *options).stdout


def test_what_only_a_dropped_model_needed_goes_and_the_next_run_computes_nothing(home):
    leftovers = ["vectors/.a.parquet.1.tmp", "models/shop/mmsbr/.b.tmp/model.json", "datasets/shop/.spill-c/d"]
    for name in *leftovers, "datasets/shop/tuning/trials/e.json":
        (home / "store" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "store" / name).write_text("{}")
    before, (rows, pictures) = files(home), held(home)
    foretold = gc(home, "--keep", 1, "--dry-run")
    assert files(home) == before

    answer = load(home / "store/models/shop").recommend(["002"])
    assert gc(home, "--keep", 1).splitlines()[2:] == foretold.splitlines()[2:]
    assert held(home)[0] <= rows - 3 and held(home)[1] == pictures - 1  # a text, its prediction, an image
    assert len(files(home, "vectors/*/*")) == 3
    assert len(files(home, "models/shop/mmsbr/*/model.json")) == 1
    assert len({path for path in before if path.match("trials/*")} - files(home).keys()) == 3  # the first model's
    assert not any((home / "store" / name).exists() for name in leftovers) and files(home, "**/tuning/**/*")
    assert gc(home, "--keep", 1) == "Nothing to remove.\n"
    assert not any(run(home)["computed"].values())
    assert load(home / "store/models/shop").recommend(["002"]) == answer


def test_a_kept_model_keeps_its_catalogue_and_can_be_rolled_back_to(home):
    before = held(home)
    gc(home)
    assert held(home) == before
    windowshop(home, "rollback")


def test_a_data_set_that_the_config_lacks_or_that_has_not_run_loses_nothing(home):
    before, models = held(home), files(home, "models/*/*/*/*")
    config = (home / "windowshop.toml").read_text()
    (home / "windowshop.toml").write_text(config.replace("datasets.shop", "datasets.other"))
    output = gc(home, "--keep", 1, "--force")
    assert "'shop' is not in the config" in output and "which of them 'other' needs" in output
    assert (held(home), files(home, "models/*/*/*/*")) == (before, models)
    assert embed(home, "other").keys() <= {"pseudo_image"}  # it has a regression of its own
    before = held(home)
    gc(home, "--keep", 1, "--force")
    assert (held(home), files(home, "models/*/*/*/*")) == (before, models)


def test_the_work_of_a_failed_run_and_of_a_resting_encoder_stays(home, weights, monkeypatch):
    configure(home, features=stand_ins(weights, max_tokens=8), models=["mmsbr"])
    assert vectors.text_vectors(load_config(home)["shop"]).computed == 23
    standins.photo(98).save(home / "photos/006.jpg")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(photos, "write_by_item", lambda *_: 1 / 0)
        photos.crawl_photos(load_config(home)["shop"])
    assert "until the crawl" in gc(home, "--keep", 1, "--force")
    assert not {"text", "images"} & embed(home).keys()

    configure(home, features=stand_ins(weights, max_tokens=8), models=["sknn"])
    embed(home)
    gc(home, "--keep", 1, "--force")
    configure(home, features=stand_ins(weights, max_tokens=8), models=["mmsbr"])
    assert embed(home) == {}


@pytest.mark.parametrize(("times", "said"), [({"seconds": [7200.0]}, "2.0 hours"), ({}, "an unknown time")])
def test_long_work_goes_only_when_forced(home, times, said):
    write_table(pa.table({"key": ["a"], **times}), part := home / "store/vectors/old/1-a.parquet")
    assert said in gc(home) and part.exists()
    gc(home, "--force")
    assert not part.parent.exists()


def test_gc_waits_for_a_run(home):
    before = files(home, "vectors/*/*")
    with FileLock(home / "store/.lock"):
        (cleaner := threading.Thread(target=gc, args=[home])).start()
        cleaner.join(0.5)
        assert cleaner.is_alive() and files(home, "vectors/*/*") == before
    cleaner.join()
    assert files(home, "vectors/*/*") != before


def test_a_compaction_that_stops_at_any_deletion_keeps_each_wanted_rows_newest_value(tmp_path, monkeypatch):
    for stop in range(7):
        cache, deletions, unlink = EmbeddingCache(tmp_path, stop), count(), Path.unlink
        for value, keys in enumerate(["ab", "bc", "x", "cdx", "e", "af"]):
            cache.fill([list(keys)], lambda keys, value=value: pa.table({"value": [value] * len(keys)}), "")

        def dying_unlink(path, stop=stop, deletions=deletions, unlink=unlink, **options):
            if path.suffix == ".parquet" and next(deletions) == stop:
                raise KeyboardInterrupt
            unlink(path, **options)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(compaction, "PART_BYTES", 2 * parts(cache.folder)[0].stat().st_size)
            patch.setattr(Path, "unlink", dying_unlink)
            Compaction(cache.folder, "abcdef").apply()
        assert cache.read(list("abcdef"))["value"].to_pylist() == [5, 1, 3, 3, 4, 5]
    assert cache.missing("ax") == ["x"] and len(parts(cache.folder)) == 2
