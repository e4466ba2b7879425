import json

import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.store import history
from windowshop.storage.store.registry import Registry


def noted(folder, *entries):
    models = Registry(folder)
    for action, name, *before in entries:
        (folder / "m" / name).mkdir(parents=True, exist_ok=True)
        models.note(action, folder / "m" / name, "", before=f"m/{before[0]}" if before else None)
    return models


def kept(models, keep):
    return sorted(folder.name for folder in models.kept(keep))


def test_going_back_twice_and_what_a_clean_up_keeps(tmp_path):
    entries = ("published", "a"), ("published", "b-1"), ("refreshed", "b-2"), ("published", "c"), ("turned away", "d")
    models = noted(tmp_path, *entries)
    models.make_current(tmp_path / "m/d")
    assert (kept(models, 0), kept(models, 2)) == (["c", "d"], ["b-2", "c", "d"])
    noted(tmp_path, ("rolled back", "b-2"))
    assert models.history().earlier == ["m/a"] and models.history().pinned
    assert kept(models, 0) == ["b-2", "d"]


def test_a_rollback_goes_back_past_the_catalogue_that_came_with_a_model(tmp_path):
    models = noted(tmp_path, ("published", "a-1"), ("refreshed", "a-2"))
    assert models.history().earlier == ["m/a-1"]
    noted(tmp_path, ("refreshed", "a-3", "a-2"))
    assert models.history().live_before("3") == "m/a-2" and "a-2" in kept(models, 1)
    assert noted(tmp_path, ("published", "b-3", "a-2")).history().earlier == ["m/a-2"]


def test_falling_back_from_damage_keeps_a_rollback_and_never_reaches_what_it_left(tmp_path):
    models = noted(tmp_path, *(("published", name) for name in "abc"), ("rolled back", "b"), ("held", "d"))
    assert [folder.name for folder in models.accepted()] == ["b", "a"]
    assert noted(tmp_path, ("restored", "a")).history().pinned
    assert [folder.name for folder in models.accepted()] == ["a", "b"]


def test_the_history_is_bounded_and_still_knows_a_rollback(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MOST_ENTRIES", 5)
    models = noted(tmp_path, ("published", "a"), ("published", "b"), ("rolled back", "a"))
    noted(tmp_path, *(("held", f"c{number}") for number in range(30)))
    assert len(models.history().entries) == 7 and models.history().pinned and models.published().name == "a"


@pytest.mark.parametrize("content", [None, "", "[]", "7", {"folder": 3}, {"folder": "m/a", "history": [{"a": 1}]}, {}])
def test_a_pointer_of_the_wrong_shape_gets_a_message_and_its_copy_restores_it(tmp_path, content):
    models = noted(tmp_path, ("published", "a"), ("published", "b"), ("rolled back", "a"))
    pointer = tmp_path / "current.json"
    pointer.unlink()
    if content is not None:
        pointer.write_text(content if isinstance(content, str) else json.dumps({"windowshop_format": 1} | content))
    with pytest.raises(DataError, match=r"current\.json is (damaged|missing)\. Copy .*current\.copy\.json over it"):
        models.history()
    pointer.write_bytes((tmp_path / "current.copy.json").read_bytes())
    assert models.history().pinned
