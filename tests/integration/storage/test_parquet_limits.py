"""Parquet's encodings can make gigabytes of a few bytes. Such files are refused, and large real ones are not."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage.tables.readers.parquet import read_columns

MEASURED_RUN = """
import re, sys
from pathlib import Path
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.sources.shop.source import FilesSource
from windowshop.storage.tables.readers.parquet import read_columns

for name in sys.argv[1:]:
    source = FilesSource(source="files", events={"path": name, "user": "user", "item": "item", "time": "time"})
    for read in lambda: source.ingest(Layout(Path.cwd(), "shop")), lambda: read_columns(Path(name), ["user", "item"]):
        try:
            read()
        except DataError as error:
            print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(
        np.zeros(rows, np.int8), pa.array([value]) if isinstance(value, str) else value
    )


def write(path, item, **options):
    table = pa.table({"user": repeated("u", len(item)), "item": item, "time": repeated("2024-03-01", len(item))})
    options = {"store_schema": False, "dictionary_pagesize_limit": 1 << 30, "row_group_size": len(item)} | options
    pq.write_table(table, path, compression="zstd", write_statistics=False, **options)


def write_oversized(folder):
    long = repeated("x" * 10_000, 100_000)
    write(folder / "dictionary.parquet", long)
    write(folder / "arrow_dictionary.parquet", long, store_schema=True)
    write(folder / "rows.parquet", repeated("i", 12_000_000))
    write(folder / "list.parquet", pa.ListArray.from_arrays([0, len(long)], long))
    write(folder / "cell.parquet", repeated("x" * (17 << 20), 1))
    chunk = pa.array(["x" * 10_000] * 1000)
    prefixes = {"use_dictionary": False, "column_encoding": {"item": "DELTA_BYTE_ARRAY"}, "data_page_size": 1 << 30}
    write(folder / "prefixes.parquet", pa.chunked_array([chunk] * 60), **prefixes)
    write(folder / "fixed.parquet", pa.chunked_array([chunk.cast(pa.binary(10_000))] * 60))
    write(folder / "view.parquet", pa.chunked_array([chunk.cast(pa.string_view())] * 60), store_schema=True)
    return sorted(path.name for path in folder.glob("*.parquet"))


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_small_files_that_unpack_beyond_the_limit_are_refused_in_little_memory(tmp_path):
    names = write_oversized(tmp_path)
    output = subprocess.check_output([sys.executable, "-c", MEASURED_RUN, *names], cwd=tmp_path, text=True, timeout=120)
    *messages, peak = output.splitlines()
    for name, message in zip(np.repeat(names, 2), messages, strict=True):
        assert name in message and ("limit of 16 MB" if name == "cell.parquet" else "more than 256 MB") in message
    assert int(peak) < 500_000  # kB


def test_a_real_export_may_unpack_beyond_the_fixed_allowance(tmp_path):
    random = np.random.default_rng(0)
    rows = 1_000_000
    titles = pa.array([f"{number:0300}" for number in range(5000)])
    item = pa.DictionaryArray.from_arrays(random.integers(0, len(titles), rows), titles)
    table = pa.table({"user": random.integers(0, 10**6, rows), "item": item, "unused": repeated("x" * 10_000, rows)})
    pq.write_table(table, tmp_path / "export.parquet", row_group_size=300_000, store_schema=False)
    read = read_columns(tmp_path / "export.parquet", ["user", "item"])
    assert read.nbytes > 256 << 20 and read["user"].equals(table["user"])
    assert read["item"][-1].as_py() == item[-1].as_py()
