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
    project = make_shop(tmp_path_factory.mktemp("gc"), **keys)
    run(project)
    replace_in(project / "products.csv", "green boot", "olive boot")
    standins.photo(99).save(project / "photos/005.jpg")
    write_csv(project / "events.csv", [["late", f"00{item}", f"2024-03-21 08:0{item}:00"] for item in (2, 3)], "a")
    run(project)
    windowshop(project, "publish")
    return project


@pytest.fixture
def project(changed, tmp_path):
    return shutil.copytree(changed, tmp_path / "shop")


def files(project, pattern="**/*"):
    return {path: path.read_bytes() for path in (project / "store").glob(pattern) if path.is_file()}


def held(project):
    """The rows in the caches, and the photos."""
    return sum(len(read_table(part)) for part in files(project, "vectors/*/*.parquet")), len(
        files(project, "images/*/*")
    )


def gc(project, *options):
    return windowshop(project, "gc", *options).stdout


def test_what_only_a_dropped_model_needed_goes_and_the_next_run_computes_nothing(project):
    leftovers = ["vectors/.a.parquet.1.tmp", "models/shop/mmsbr/.b.tmp/model.json", "datasets/shop/.spill-c/d"]
    for name in *leftovers, "datasets/shop/tuning/trials/e.json":
        (project / "store" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / "store" / name).write_text("{}")
    before, (rows, pictures) = files(project), held(project)
    foretold = gc(project, "--keep", 1, "--dry-run")
    assert files(project) == before

    answer = load(project / "store/models/shop").recommend(["002"])
    assert gc(project, "--keep", 1).splitlines()[2:] == foretold.splitlines()[2:]
    assert held(project)[0] <= rows - 3 and held(project)[1] == pictures - 1  # a text, its prediction, an image
    assert len(files(project, "vectors/*/*")) == 3
    assert len(files(project, "models/shop/mmsbr/*/model.json")) == 1
    assert len({path for path in before if path.match("trials/*")} - files(project).keys()) == 3  # the first model's
    assert not any((project / "store" / name).exists() for name in leftovers) and files(project, "**/tuning/**/*")
    assert gc(project, "--keep", 1) == "Nothing to remove.\n"
    assert not any(run(project)["computed"].values())
    assert load(project / "store/models/shop").recommend(["002"]) == answer


def test_a_kept_model_keeps_its_catalogue_and_can_be_rolled_back_to(project):
    before = held(project)
    gc(project)
    assert held(project) == before
    windowshop(project, "rollback")


def test_a_data_set_that_the_config_lacks_or_that_has_not_run_loses_nothing(project):
    before, models = held(project), files(project, "models/*/*/*/*")
    config = (project / "windowshop.toml").read_text()
    (project / "windowshop.toml").write_text(config.replace("datasets.shop", "datasets.other"))
    output = gc(project, "--keep", 1, "--force")
    assert "'shop' is not in the config" in output and "which of them 'other' needs" in output
    assert (held(project), files(project, "models/*/*/*/*")) == (before, models)
    assert embed(project, "other").keys() <= {"pseudo_image"}  # it has a regression of its own
    before = held(project)
    gc(project, "--keep", 1, "--force")
    assert (held(project), files(project, "models/*/*/*/*")) == (before, models)


def test_the_work_of_a_failed_run_and_of_a_resting_encoder_stays(project, weights, monkeypatch):
    configure(project, features=stand_ins(weights, max_tokens=8), models=["mmsbr"])
    assert vectors.text_vectors(load_config(project)["shop"]).computed == 23
    standins.photo(98).save(project / "photos/006.jpg")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(photos, "write_by_item", lambda *_: 1 / 0)
        photos.crawl_photos(load_config(project)["shop"])
    assert "until the crawl" in gc(project, "--keep", 1, "--force")
    assert not {"text", "images"} & embed(project).keys()

    configure(project, features=stand_ins(weights, max_tokens=8), models=["sknn"])
    embed(project)
    gc(project, "--keep", 1, "--force")
    configure(project, features=stand_ins(weights, max_tokens=8), models=["mmsbr"])
    assert embed(project) == {}


@pytest.mark.parametrize(("times", "said"), [({"seconds": [7200.0]}, "2.0 hours"), ({}, "an unknown time")])
def test_long_work_goes_only_when_forced(project, times, said):
    write_table(pa.table({"key": ["a"], **times}), part := project / "store/vectors/old/1-a.parquet")
    assert said in gc(project) and part.exists()
    gc(project, "--force")
    assert not part.parent.exists()


def test_gc_waits_for_a_run(project):
    before = files(project, "vectors/*/*")
    with FileLock(project / "store/.lock"):
        (cleaner := threading.Thread(target=gc, args=[project])).start()
        cleaner.join(0.5)
        assert cleaner.is_alive() and files(project, "vectors/*/*") == before
    cleaner.join()
    assert files(project, "vectors/*/*") != before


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
