import pyarrow as pa
import pytest
from pydantic import BaseModel

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import write_table
from windowshop.storage.store.step_cache import StepCache


class Made(BaseModel):
    value: int


class Richer(Made):
    more: int


def test_a_step_is_redone_when_its_inputs_or_its_table_change(tmp_path):
    cache, done = StepCache(tmp_path / "step.json", Made, [tmp_path / "out"]), []

    def step(inputs):
        def work():
            done.append(inputs)
            write_table(pa.table({"value": [inputs]}), tmp_path / "out")
            return Made(value=inputs)

        return cache.get(inputs, work).metadata.value

    assert [step(inputs) for inputs in (1, 1, 2, 2)] == [1, 1, 2, 2] and done == [1, 2]
    write_table(pa.table({"value": [9]}), tmp_path / "out")
    assert step(2) == 2 and done == [1, 2, 2]
    for damaged in "", cache.path.read_text().replace('"value": 2', '"value": 3'):
        cache.path.write_text(damaged)
        assert step(2) == 2


def test_metadata_of_another_shape_is_out_of_date_and_is_made_again(tmp_path):
    StepCache(tmp_path / "step.json", Made).get("inputs", lambda: Made(value=1))
    cache = StepCache(tmp_path / "step.json", Richer)
    with pytest.raises(DataError, match="out of date"):
        cache.metadata()
    assert cache.get("inputs", lambda: Richer(value=1, more=2)).metadata == cache.metadata()
