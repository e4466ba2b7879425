import duckdb
import numpy as np
import pytest
from outfitter import SALT, saved_in, sessions_of
from safetensors.numpy import load_file

from windowshop.models import histories, load
from windowshop.models.errors import DamagedModelError
from windowshop.models.histories import HISTORIES, Histories, customer_key, forget, forget_all, write_histories
from windowshop.models.model_folder import is_whole
from windowshop.storage.sessions.customers import customer_key_sql
from windowshop.storage.tables.values.ids import without_float_suffix_sql


def knows(model, user):
    return model.recommend([], user=user) != model.recommend([])


@pytest.mark.parametrize("user", ["17850", "17850.0", "17850,0", 17850, 17850.0, "007", "1.05", "Zoë@example.com"])
def test_a_customers_key_is_the_stores(user):
    query = f"SELECT {customer_key_sql(without_float_suffix_sql('id'), SALT)} FROM (SELECT ? AS id)"
    assert duckdb.execute(query, [str(user)]).fetchall() == [(customer_key(SALT, user),)]


def test_each_customer_keeps_their_newest_events(tmp_path, monkeypatch):
    monkeypatch.setattr(histories, "MAX_HISTORY", 5)
    visits = [(user, day, f"tee{day} jeans{user}") for day in range(4) for user in range(1, 5) if day < user]
    write_histories(tmp_path, sessions_of([*visits, (None, 9, "sock0 sock1")]).timeline, SALT)
    found = [events.items.tolist() for events in Histories(tmp_path).of([4, None, 1, "nobody", 2, 4])]
    assert found == [[9, 2, 9, 3, 9], [], [0, 6], [], [0, 7, 1, 7], [9, 2, 9, 3, 9]]


def test_a_model_answers_without_the_file(tmp_path):
    model = saved_in(tmp_path)
    assert knows(model, "ann") and not knows(model, "nobody")
    (tmp_path / HISTORIES).unlink()
    assert is_whole(tmp_path) and not knows(model, "ann") and not knows(load(tmp_path), "ann")
    assert not forget(tmp_path, "ann")


def test_a_loaded_model_loses_a_forgotten_customer_and_a_linked_folder_does_not(tmp_path):
    model = saved_in(tmp_path / "a")
    model.save(tmp_path / "b")
    assert knows(model, 17850) and (tmp_path / "b" / HISTORIES).samefile(tmp_path / "a" / HISTORIES)
    assert forget(tmp_path / "a", "17850.0") and not forget(tmp_path / "a", 17850)
    assert not knows(model, 17850) and knows(model, "ann") and knows(load(tmp_path / "b"), 17850)
    left = load_file(tmp_path / "a" / HISTORIES)
    assert left["customers"].tolist() == [customer_key(SALT, "ann")] and len(left["items"]) == 2
    assert forget(tmp_path / "a", "ann") and is_whole(tmp_path / "a") and not knows(model, "ann")


def test_folders_that_shared_the_file_still_do_after_forgetting(tmp_path):
    saved_in(tmp_path / "a").save(tmp_path / "b")
    assert forget_all([tmp_path / "a", tmp_path / "b", tmp_path], ["ann", "nobody"]) == {"ann": 2}
    assert (tmp_path / "b" / HISTORIES).samefile(tmp_path / "a" / HISTORIES) and not knows(load(tmp_path / "b"), "ann")


def test_damage_anywhere_in_the_file_is_noticed(tmp_path, caplog):
    model = saved_in(tmp_path)
    file = tmp_path / HISTORIES
    whole = file.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in np.arange(0, len(whole), 7)]
    for number, content in enumerate([b"", b"x", whole[:-9], *flipped]):
        (tmp_path / "next").write_bytes(content)
        (tmp_path / "next").replace(file)
        (tmp_path / f"kept{number}").hardlink_to(file)  # so that no two have one inode
        assert not is_whole(tmp_path)
    for action in lambda: load(tmp_path), lambda: forget(tmp_path, "ann"):
        with pytest.raises(DamagedModelError, match=r"histories\.safetensors does not match its checksum"):
            action()
    assert not knows(model, "ann") and "does not match" in caplog.text
