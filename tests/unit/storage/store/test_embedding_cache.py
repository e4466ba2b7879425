import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.store import embedding_cache as cache
from windowshop.storage.store.disk import ROWS_AT_ONCE, read_table, write_table
from windowshop.storage.store.embedding_cache import EmbeddingCache


def lengths(keys):
    return pa.table({"length": [len(key) for key in keys]})


def test_only_distinct_new_keys_are_missing_and_rows_come_back_in_the_order_asked(tmp_path):
    held = EmbeddingCache(tmp_path, "encoder", 1)
    held.fill([["a"], ["ccc"]], lengths, "")
    assert held.missing(["bb", "a", None, "bb"]) == ["bb"]
    assert held.read(["ccc", None, "a", "ccc"])["length"].to_pylist() == [3, None, 1, 3]
    assert EmbeddingCache(tmp_path, "encoder", 2).missing(["a"]) == ["a"]


def test_a_row_that_never_arrived_is_an_error_and_not_a_missing_modality(tmp_path):
    held = EmbeddingCache(tmp_path)
    held.fill([["a"]], lengths, "")
    with pytest.raises(DataError, match="lacks 1 of the rows"):
        held.read(["a", None, "bb"])


def test_work_reaches_the_disk_as_it_goes_and_survives_an_interrupt(tmp_path, monkeypatch):
    held, seen_on_disk = EmbeddingCache(tmp_path), []

    def compute(keys):
        seen_on_disk.append(held.missing(["a"]) == [])
        if keys == ["stop"]:
            raise KeyboardInterrupt
        monkeypatch.setattr(cache, "FLUSH_SECONDS", -1 if keys == ["a"] else 1000)
        return lengths(keys)

    with pytest.raises(KeyboardInterrupt):
        held.fill([["a"], ["b"], ["stop"]], compute, "")
    assert seen_on_disk == [False, True, True]
    assert held.missing(["a", "b", "stop"]) == ["stop"]


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def test_a_part_that_is_cut_or_has_any_flipped_byte_is_set_aside_alone(tmp_path):
    EmbeddingCache(tmp_path).fill([["a"]], lengths, "")
    random = np.random.default_rng(0)
    for turn in range(30):
        EmbeddingCache(tmp_path).fill([["bb", "ccc"]], lengths, "")
        data = (part := cache.parts(EmbeddingCache(tmp_path).folder)[0]).read_bytes()
        place = random.integers(len(data))
        part.write_bytes(flipped(data, place) if turn % 3 else data[:place])
        assert EmbeddingCache(tmp_path).missing(["a", "bb", "ccc"]) == ["bb", "ccc"]
    assert len(list(tmp_path.rglob("*.damaged"))) == 30


def test_parts_without_a_checksum_or_times_are_hits_unless_they_do_not_open(tmp_path):
    held = EmbeddingCache(tmp_path)
    held.folder.mkdir()
    pq.write_table(pa.table({"length": [1], "key": ["a"]}), held.folder / "1-0a1b2c3d.parquet")
    (held.folder / "2-0a1b2c3d.parquet").write_bytes(b"PAR1")
    held.fill([held.missing(["a", "bb"])], lengths, "")
    assert held.read(["bb", "a"]).to_pydict() == {"length": [2, 1]}
    assert held.seconds(["a", "bb"]) is None and held.seconds(["bb", "bb"]) == held.seconds(["bb"]) > 0


def test_a_part_from_a_newer_release_is_refused_and_left_in_place(tmp_path):
    (held := EmbeddingCache(tmp_path)).folder.mkdir()
    pq.write_table(pa.table({"key": ["a"]}, metadata={"windowshop_format": "99"}), part := held.folder / "1-a.parquet")
    with pytest.raises(DataError, match="newer Windowshop"):
        held.missing(["a"])
    assert part.exists()


def test_a_table_from_a_newer_release_is_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}, metadata={"windowshop_format": "99"}), tmp_path / "t.parquet")
    with pytest.raises(DataError, match="newer Windowshop"):
        read_table(tmp_path / "t.parquet")


def test_a_table_of_several_row_groups_comes_back_whole(tmp_path):
    rows = range(2 * ROWS_AT_ONCE + 5)
    vectors = pa.array([None if row % 7 == 0 else [row, -row] for row in rows], pa.list_(pa.float32(), 2))
    table = pa.table({"row": rows, "vector": vectors, "nothing": pa.nulls(len(rows))})
    write_table(table, tmp_path / "table")
    assert read_table(tmp_path / "table").equals(table)
    assert read_table(tmp_path / "table", ["nothing", "row", "absent"]).equals(table.select(["nothing", "row"]))
