"""What the cluster's tests have the workers call."""

import json
import os
import signal
import time
from contextlib import suppress

import psutil
import pyarrow as pa

from windowshop.storage.store.disk import DamagedError


def noted(journal, step, function, *arguments):
    """Call it, and note where, on how much, and how often that process has loaded any one encoder."""
    import ray

    from windowshop.pipelines.steps.features import loaded, photos  # slow, and each new worker imports this file

    answer = function(*arguments)
    loaders = photos._generator, loaded.text_encoder, loaded.image_encoder
    note = {
        "step": step,
        "node": ray.get_runtime_context().get_node_id(),
        "gpus": len(ray.get_gpu_ids()),
        "inputs": len(arguments[-1]),
        "loads": max(loader.cache_info().misses for loader in loaders),
    }
    with journal.open("a") as file:
        file.write(json.dumps(note) + "\n")
    return answer


def killed_once(mark, work, inputs, *, at=None, raylet=None):
    """A worker dies in mid-chunk: the first to get the input `at`, or the first of `raylet`, which dies with it."""
    if at in inputs or psutil.Process().ppid() == raylet:
        with suppress(FileExistsError):
            mark.touch(exist_ok=False)
            work(inputs[:1])
            if raylet:
                os.kill(raylet, signal.SIGKILL)
            die()
    if raylet:
        wait_for(mark)  # or the other node might do it all
    work(inputs)


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


def note_and_die(journal, _):
    with journal.open("a") as file:
        file.write(f"{os.getpid()}\n")
    die()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def store_lengths(cache, keys, seconds=0.0, stuck_at=None):
    time.sleep(600 if stuck_at in keys else seconds)
    cache.fill([keys], lambda batch: pa.table({"length": [len(key) for key in batch]}), "")


def damaged_first(cache, keys):
    """The first chunk fails while the other worker is in mid-chunk."""
    started = cache.folder.parents[2] / "started"
    if "0" not in keys:
        started.touch()
        store_lengths(cache, keys, 0.5)
        return
    wait_for(started)
    raise DamagedError("A photo is damaged.")
