import asyncio
import signal
import subprocess
import sys
import threading
import time
import uuid

import loopback
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from shop import IDS, make_shop

from windowshop.pipelines import train
from windowshop.pipelines.notebook import _outside_event_loop
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table
from windowshop.storage.tables.frames import save_frame

pytestmark = pytest.mark.filterwarnings("ignore:The data is too thin")

QUICK = {"features": "none", "models": ["sknn"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_shop(tmp_path_factory.mktemp("files"))


@pytest.fixture
def frames(files):
    events = pd.read_csv(files / "events.csv", dtype=str, parse_dates=["timestamp"])
    return events, pd.read_csv(files / "products.csv", dtype={"sku": str}).set_index("sku")


def test_a_second_call_on_the_same_tables_does_nothing(tmp_path, frames):
    model = train(*frames, project=tmp_path, **QUICK)
    assert set(model.recommend(["006"], k=5)) == set(IDS[7:12])
    made = [tmp_path / "store/datasets/shop/events.parquet", *tmp_path.glob("store/models/shop/sknn/*/model.json")]
    times = [path.stat().st_mtime_ns for path in made]
    assert train(*frames, project=tmp_path, **QUICK).record == model.record
    assert [path.stat().st_mtime_ns for path in made] == times


def test_columns_that_cannot_be_proposed_are_named_by_keys(files):
    events = pl.read_csv(files / "events.csv", new_columns=["a", "b", "c"], infer_schema=False)
    events = events.with_columns(pl.col("b").cast(pl.Categorical), pl.col("c").str.to_datetime(time_zone="UTC"))
    with pytest.raises(DataError, match="`event_keys`"):
        train(events, **QUICK)
    model = train(events, event_keys={"user": "a", "item": "b", "time": "c"}, **QUICK)
    assert set(model.recommend(["006"], k=5)) == set(IDS[7:12])


def test_photos_are_fetched_inside_a_running_event_loop(tmp_path, files, frames, weights):
    events, items = frames
    photos = {photo.name: photo.read_bytes() for photo in (files / "photos").iterdir()}
    features = {"preset": "none", "image": str(weights / "googlenet")}
    keys = {"features": features, "models": ["mmsbr"], "settings": {"mmsbr": {"max_epochs": 1, "width": 16}}}

    async def cell():
        return train(events, items, project=tmp_path, crawl={"allow_hosts": ["127.0.0.1"]}, **keys)

    with loopback.serve(photos) as server:
        items["image_url"] = [server.url(f"{item}.jpg") if item != "000" else None for item in items.index]
        assert asyncio.run(cell()).name == "mmsbr"
    assert read_table(tmp_path / "store/datasets/shop/images.parquet")["content_hash"].drop_null().length() == 23


def test_interrupting_the_cell_stops_the_work():
    def work():
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)  # the system may give it to any thread
        for _ in range(1000):
            time.sleep(0.01)
        finished.set()

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            _outside_event_loop(work)

    finished, loop = threading.Event(), asyncio.new_event_loop()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        loop.run_until_complete(cell())
    finally:
        signal.signal(signal.SIGINT, handler)
        loop.close()
    assert not finished.is_set()


def test_a_config_of_the_users_own_is_never_replaced(files, frames):
    before = (files / "windowshop.toml").read_text()
    with pytest.raises(DataError, match="another `project`"):
        train(*frames, project=files)
    assert (files / "windowshop.toml").read_text() == before
    with pytest.raises(DataError, match="must be a pandas DataFrame"):
        train("events.csv")


def test_mixed_objects_become_text(tmp_path):
    who = uuid.uuid4()
    save_frame(pd.DataFrame({"sku": [85123, "85123A", None], 0: [who, None, who]}), tmp_path / "a.parquet")
    expected = {"sku": ["85123", "85123A", None], "0": [str(who), None, str(who)]}
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == expected


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, windowshop.pipelines; print({'dagster', 'pyarrow', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
