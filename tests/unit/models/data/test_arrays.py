import numpy as np
import pytest
from safetensors.numpy import load_file

from windowshop.models.data.arrays import map_arrays, write_arrays

ARRAYS = {
    "flags": np.array([True, False, True]),
    "codes": np.arange(5, dtype=np.int8),
    "halves": np.arange(3, dtype=np.float16),
    "transposed": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "every other": np.arange(6, dtype=np.uint64)[::2],
    "number": np.array(0.5),
    "nothing": np.zeros((0, 4), dtype=np.uint8),
}


def test_arrays_come_back_aligned_and_read_only_and_as_safetensors_reads_them(tmp_path):
    write_arrays(ARRAYS, tmp_path / "file")
    mapped = map_arrays(tmp_path / "file")
    for name, array in load_file(tmp_path / "file").items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        np.testing.assert_array_equal(mapped[name], array, strict=True)
        assert mapped[name].flags.aligned and not mapped[name].flags.writeable
    (tmp_path / "plain").touch()
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("writable", [False, True])
def test_mapped_arrays_outlast_their_file_and_never_change_it(tmp_path, writable):
    write_arrays(ARRAYS, tmp_path / "file")
    mapped = map_arrays(tmp_path / "file", writable=writable)
    if writable:
        mapped["codes"] += 1
    assert map_arrays(tmp_path / "file")["codes"].tolist() == [0, 1, 2, 3, 4]
    write_arrays({"other": mapped["halves"]}, tmp_path / "file")
    (tmp_path / "file").unlink()
    np.testing.assert_array_equal(mapped["transposed"], ARRAYS["transposed"])
