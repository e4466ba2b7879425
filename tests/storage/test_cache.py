import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage import cache
from windowshop.storage.cache import Cache
from windowshop.storage.disk import read_table, write_table
from windowshop.storage.errors import DataError
from windowshop.storage.layout import Layout
from windowshop.storage.memo import remember


def lengths(keys):
    return pa.table({"length": [len(key) for key in keys]})


def test_only_distinct_new_keys_are_missing_and_rows_come_back_in_the_order_asked(tmp_path):
    held = Cache(tmp_path, "encoder", 1)
    held.fill(["a", "ccc"], lengths, 1, "")
    assert held.missing(["bb", "a", None, "bb"]) == ["bb"]
    assert held.read(["ccc", None, "a", "ccc"])["length"].to_pylist() == [3, None, 1, 3]
    assert Cache(tmp_path, "encoder", 2).missing(["a"]) == ["a"]


def test_work_reaches_the_disk_as_it_goes_and_survives_an_interrupt(tmp_path, monkeypatch):
    held, seen_on_disk = Cache(tmp_path), []

    def compute(keys):
        seen_on_disk.append(held.missing(["a"]) == [])
        if keys == ["stop"]:
            raise KeyboardInterrupt
        monkeypatch.setattr(cache, "FLUSH_SECONDS", -1 if keys == ["a"] else 1000)
        return lengths(keys)

    with pytest.raises(KeyboardInterrupt):
        held.fill(["a", "b", "stop"], compute, 1, "")
    assert seen_on_disk == [False, True, True]
    assert held.missing(["a", "b", "stop"]) == ["stop"]


def test_a_step_is_redone_when_its_inputs_or_its_table_change(tmp_path):
    layout = Layout(tmp_path, "shop")

    def step(inputs):
        def work():
            write_table(pa.table({"value": [inputs]}), layout.table("out"))
            return {"from": inputs}

        return remember(layout, "step", ["out"], inputs, work)

    assert [step(inputs).reused for inputs in (1, 1, 2, 2)] == [False, True, False, True]
    write_table(pa.table({"value": [9]}), layout.table("out"))
    assert not step(2).reused and step(2).facts == {"from": 2}


def test_a_table_from_a_newer_release_is_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}, metadata={"windowshop_format": "99"}), tmp_path / "t.parquet")
    with pytest.raises(DataError, match="newer Windowshop"):
        read_table(tmp_path / "t.parquet")
