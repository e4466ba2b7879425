import pytest
from filelock import FileLock, Timeout

from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import dataset_lock, registry_lock, run_lock


def test_a_lock_that_is_taken_again_is_held_until_the_outer_block_ends(tmp_path):
    layout = Layout(tmp_path, "shop")
    with run_lock(layout):
        with dataset_lock(layout), run_lock(layout):
            pass
        with pytest.raises(Timeout):
            FileLock(layout.store / ".lock").acquire(blocking=False)
    with FileLock(layout.store / ".lock").acquire(blocking=False) as lock:
        assert lock.is_locked


def test_locks_in_the_wrong_order_are_refused_before_they_can_deadlock(tmp_path):
    layout = Layout(tmp_path, "shop")
    with registry_lock(layout.models), pytest.raises(RuntimeError, match="out of order"), dataset_lock(layout):
        pass
