"""`ray_address`, on a real cluster of two nodes. The last test kills one of them."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import ray_nodes
import ray_work
from shop import configure, make_shop
from stepwise import diffusion_stand_ins, embed, stand_ins

from windowshop.models.data.catalogue import MODALITIES
from windowshop.models.encoders.weights import Weights, locate
from windowshop.pipelines.cluster import fan_out
from windowshop.pipelines.cluster.ray_node import check_node, code_hash
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.orchestration.changes import fingerprints
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError
from windowshop.storage.store.embedding_cache import EmbeddingCache

needs_ray = pytest.mark.skipif(not find_spec("ray") or sys.platform != "linux", reason="needs Ray, on Linux")
ON_THE_HUB = Weights("bert", "bert@1", "bert")  # for work that loads none
KEYS = [str(number) for number in range(40)]


@pytest.fixture(scope="module", autouse=True)
def on_loopback_only():
    """Before this process first imports Ray."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ray_nodes.ENVIRONMENT.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def cluster(on_loopback_only):
    from ray._private import ray_constants

    assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early to be kept on loopback"
    with ray_nodes.started() as running:
        yield running
        fan_out.leave_cluster()


@pytest.fixture(scope="module")
def data(cluster, tmp_path_factory):
    return shop(make_shop(tmp_path_factory.mktemp("light"), ray_address=cluster.address))


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def shop(project):
    return load_config(project)["shop"]


def table(project, name):
    return pq.read_table(project / f"store/datasets/shop/{name}.parquet")


def notes(journal):
    return [json.loads(line) for line in journal.read_text().splitlines()]


@pytest.mark.parametrize("address", ["auto", "local", "", "head", "head:0", "head:70000", "ray://head:10001", 6379])
def test_only_a_host_and_port_is_an_address(tmp_path, address):
    configure(tmp_path, ray_address=address)
    with pytest.raises(DataError, match=r"datasets\.shop\.ray_address"):
        shop(tmp_path)


def test_the_address_is_no_reason_for_a_run(tmp_path):
    before = fingerprints(shop(make_shop(tmp_path)))
    for address in "10.0.0.5:6379", "ray-head.shop.svc:6379", "[fd00::1]:6379":  # read, and never contacted
        configure(tmp_path, ray_address=address)
        assert shop(tmp_path).run.ray_address == address and fingerprints(shop(tmp_path)) == before


def test_without_the_key_ray_is_not_imported_whatever_the_environment_says(tmp_path, closed_port):
    make_shop(tmp_path, features={"preset": "none", "image": "unread"}, models=["mmsbr"])
    script = """
import pathlib, sys
from windowshop.pipelines.config import dataset as config
from windowshop.pipelines.cluster import fan_out
from windowshop.pipelines.steps import ingest, tables
from windowshop.pipelines.steps.features import loaded, photos
data = config.load_config(pathlib.Path(sys.argv[1]))["shop"]
ingest.ingest(data)
ingest.split_sessions(data)
locations = ["001.jpg"] * len(tables.read_items(data))
fan_out.spread(data, print, [photos.crawl_locations(data, locations).computed], None, 1, "")
loaded.release_encoders()
print("ray" in sys.modules)
"""
    environment = os.environ | {"RAY_ADDRESS": closed_port}
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment) == b"[1]\nFalse\n"


@pytest.mark.parametrize("installed", [False, pytest.param(True, marks=needs_ray)])
def test_without_ray_or_its_cluster_nothing_is_computed_here(tmp_path, weights, closed_port, monkeypatch, installed):
    if not installed:
        monkeypatch.setitem(sys.modules, "ray", None)
    message = f"{closed_port} could not be joined .*refused" if installed else "its `ray` extra"
    make_shop(tmp_path, features=stand_ins(weights), models=["mmsbr"], ray_address=closed_port)
    with pytest.raises(DataError, match=message):
        embed(tmp_path)
    assert not [*tmp_path.glob("store/vectors/*/*"), *tmp_path.glob("store/.ray*")]


@needs_ray
def test_ray_is_told_not_to_upload_the_working_folder_under_uv(closed_port):
    script = """
import sys
from contextlib import suppress
from windowshop.pipelines.cluster.fan_out import DataError, _join
with suppress(DataError):
    _join(sys.argv[1])
print(sys.modules["ray._private.ray_constants"].RAY_ENABLE_UV_RUN_RUNTIME_ENV)
"""
    environment = os.environ | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "1"}
    assert subprocess.check_output([sys.executable, "-c", script, closed_port], env=environment) == b"False\n"


def test_each_gpu_gets_a_worker_and_without_gpus_each_node():
    from windowshop.pipelines.cluster.ray_cluster import slots

    def node(name, alive=True, **resources):
        return {"NodeID": name, "Alive": alive, "Resources": resources}

    def shares(*nodes):
        return sorted((slot.node, slot.cpus, slot.gpus) for slot in slots(nodes))

    with_gpus = node("a", CPU=9.0, GPU=2.0), node("b", CPU=64.0), node("c", CPU=4.0, GPU=1.0)
    assert shares(*with_gpus) == [("a", 4, 1), ("a", 4, 1), ("c", 4, 1)]
    without = node("a", CPU=9.0), node("b", CPU=64.0), node("head"), node("lost", alive=False, GPU=1.0)
    assert shares(*without) == [("a", 9, 0), ("b", 64, 0)]


@needs_ray
def test_both_nodes_make_what_one_machine_does_although_a_worker_is_killed(cluster, tmp_path, weights, monkeypatch):
    from windowshop.pipelines.cluster.ray_cluster import Cluster

    journal = tmp_path / "journal"
    killed = tmp_path / "killed"
    real_run = Cluster.run

    def run(joined, check, work, inputs, largest, step):
        work = partial(ray_work.noted, journal, step, work)
        if step == "pseudo_image_vectors":
            work = partial(ray_work.killed_once, killed, work, at=inputs[-1])
        real_run(joined, check, work, inputs, largest, step)

    monkeypatch.setattr(Cluster, "run", run)
    local = make_shop(tmp_path / "local")
    remote = make_shop(tmp_path / "remote")
    for project in local, remote:
        (project / "photos/002.jpg").write_text("<html>")
    keys = {"features": diffusion_stand_ins(weights), "models": ["mmsbr"]}
    configure(remote, ray_address=cluster.address, **keys)
    configure(local, **keys)
    computed = embed(remote)
    assert computed == embed(local) and (computed["images"], computed["pseudo_image"]) == (22, 21)

    assert killed.exists()
    assert table(remote, "images")["content_hash"] == table(local, "images")["content_hash"]
    assert table(remote, "pseudo_images") == table(local, "pseudo_images")
    for name in (f"{modality}_vectors" for modality in MODALITIES):
        assert table(remote, name)["key"] == table(local, name)["key"]
        there = read_vectors(shop(remote), name).values
        here = read_vectors(shop(local), name).values
        np.testing.assert_allclose(there, here, atol=tolerance() * np.abs(here).max())
    assert sorted(os.listdir(remote / "store/vectors")) == sorted(os.listdir(local / "store/vectors"))  # noqa: PTH208

    for step in "Pseudo-images", "image_vectors":
        assert len({note["node"] for note in notes(journal) if note["step"] == step}) == 2
    assert {(note["gpus"], note["loads"]) for note in notes(journal)} == {(1, 1)}

    # With the cache full, neither the cluster nor its absence matters.
    monkeypatch.setitem(sys.modules, "ray", None)
    assert embed(remote) == {}


def tolerance():
    """A chunk's batches are not those of the whole, and rounding depends on the batch."""
    import torch

    from windowshop.models.device import encoder_device, fast_dtype

    return max(1e-5, 4 * torch.finfo(fast_dtype(encoder_device())).eps)


@needs_ray
def test_finished_chunks_outlive_the_driver_and_its_workers_do_not(data):
    cache = EmbeddingCache(data.layout.vectors, "driver")
    script = """
import functools, pathlib, sys, ray_work
from windowshop.pipelines.config import dataset as config
from windowshop.pipelines.cluster import fan_out
from windowshop.models.encoders.weights import Weights
from windowshop.storage.store.embedding_cache import EmbeddingCache
data = config.load_config(pathlib.Path(sys.argv[1]))["shop"]
work = functools.partial(ray_work.store_lengths, EmbeddingCache(data.layout.vectors, "driver"), stuck_at="39")
fan_out.spread(data, work, sys.argv[2:], Weights("bert", "bert@1", "bert"), 4, "")
"""
    fan_out.leave_cluster()
    command = [sys.executable, "-c", script, data.layout.project, *KEYS]
    with subprocess.Popen(command, cwd=Path(ray_work.__file__).parent) as driver:
        while len(list(cache.folder.glob("*.*.parquet"))) < 9 and driver.poll() is None:
            time.sleep(0.05)
        driver.kill()
    assert cache.missing(KEYS) == KEYS[36:]
    fan_out.spread(data, partial(ray_work.store_lengths, cache), KEYS[36:], ON_THE_HUB, 4, "")
    assert len(fan_out._join(data.run.ray_address)._ready(bool)) == 2  # the stuck worker's node is free too
    assert cache.missing(KEYS) == []


@needs_ray
def test_a_node_that_lacks_the_store_the_code_or_the_weights_is_named(cluster, tmp_path, weights, monkeypatch):
    marker = tmp_path / "marker"
    marker.touch()
    monkeypatch.chdir(tmp_path)
    unshared = Path("/proc/self/cwd/marker")  # it leads elsewhere in each process
    assert unshared.exists()
    bert = locate(str(weights / "bert"), tmp_path)
    other_weights = replace(bert, location=str(weights / "sd-turbo"))
    for expected, message in [
        ((code_hash(), unshared, bert), "It cannot see /proc/self/cwd"),
        (("older", marker, bert), "It has another version"),
        ((code_hash(), marker, other_weights), "It lacks .*sd-turbo, or has other files"),
    ]:
        with pytest.raises(DataError, match=rf"^On the Ray node 127\.0\.0\.1: {message}"):
            fan_out._join(cluster.address).run(partial(check_node, *expected), len, KEYS, 4, "")


@needs_ray
def test_the_tests_cluster_is_on_loopback_only(cluster):
    ours = {process.pid for process in cluster.processes()}
    ends = [end for link in psutil.net_connections() if link.pid in ours for end in (link.laddr, link.raddr) if end]
    assert {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}


@needs_ray
def test_a_damaged_file_is_reported_once_the_other_chunks_are_stored(cluster, data):
    cache = EmbeddingCache(data.layout.vectors, "damaged")
    with pytest.raises(DamagedError, match="A photo is damaged"):
        fan_out._join(cluster.address).run(bool, partial(ray_work.damaged_first, cache), KEYS[:3], 1, "")
    assert cache.missing(KEYS[:3]) == ["0"]


@needs_ray
def test_any_other_error_is_one_line_that_names_the_node(cluster):
    with pytest.raises(DataError, match=r"^On the Ray node 127\.0\.0\.1: TypeError: unsupported operand[^\n]*$"):
        fan_out._join(cluster.address).run(bool, sum, KEYS[:1], 1, "")


@needs_ray
def test_a_node_that_cannot_import_the_check_is_named(cluster):
    class NotInstalled:
        def __reduce__(self):
            return import_module, ("windowshop.absent",)

    with pytest.raises(DataError, match=r"^On the Ray node 127\.0\.0\.1: .*No module named[^\n]*$"):
        fan_out._join(cluster.address).run(NotInstalled(), len, KEYS, 4, "")


@needs_ray
def test_a_busy_cluster_ends_the_step(cluster, monkeypatch):
    from windowshop.pipelines.cluster import ray_cluster

    fan_out._join(cluster.address).run(bool, len, KEYS, 4, "")  # its workers hold both nodes
    monkeypatch.setattr(ray_cluster, "START_SECONDS", 0.5)
    monkeypatch.setattr(ray_cluster, "_connect", bool)  # a process can join only once
    with pytest.raises(DataError, match="has no free worker"):
        ray_cluster.Cluster(cluster.address).run(bool, len, KEYS, 4, "")


@needs_ray
def test_a_chunk_that_keeps_killing_its_worker_ends_the_step(data, tmp_path):
    journal = tmp_path / "journal"
    with pytest.raises(DataError, match="worker died 3 times"):
        fan_out.spread(data, partial(ray_work.note_and_die, journal), KEYS[:1], ON_THE_HUB, 4, "")
    assert len(set(notes(journal))) == 3


@needs_ray
def test_a_lost_nodes_chunk_is_redone_on_the_other(cluster, data, tmp_path):
    cache = EmbeddingCache(data.layout.vectors, "node")
    journal = tmp_path / "journal"
    killed = tmp_path / "killed"
    raylets = [process for process in cluster.launcher.children() if process.name() == "raylet"]
    (second,) = (process.pid for process in raylets if "--head" not in process.cmdline())
    work = partial(ray_work.noted, journal, "", partial(ray_work.store_lengths, cache))
    fan_out.spread(data, partial(ray_work.killed_once, killed, work, raylet=second), KEYS, ON_THE_HUB, 3, "")
    assert killed.exists() and max(note["inputs"] for note in notes(journal)) == 3
    assert sum(note["inputs"] for note in notes(journal)) == len(KEYS) + 1  # the one that it did before it died
    assert cache.read(KEYS)["length"].to_pylist() == [1] * 10 + [2] * 30
