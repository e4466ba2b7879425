"""The HTTP service on loopback, in a thread of the test's process."""

import ssl
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx
import pyarrow as pa
import pytest
import toy
from prometheus_client.parser import text_string_to_metric_families

from windowshop.models import load
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SETTINGS
from windowshop.pipelines.serving import server
from windowshop.pipelines.serving.metrics import Metrics
from windowshop.pipelines.serving.shown import ShownLog
from windowshop.pipelines.serving.web.access import Key, Origins
from windowshop.pipelines.serving.web.workers import listen
from windowshop.storage.store.disk import write_json

_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # or each client would read all certificates
KEY = "a-key-for-the-tests"
KEYED = {"Authorization": f"Bearer {KEY}"}
LISTING = {
    "category_name": ["Hats", "Mugs"] * 30,
    "price": [*map(float, range(60))],
    "in_stock": [True, True, False] * 20,
    "aliases": [[f"sku-{item}"] for item in range(60)],
    "attributes": [[{"name": "Brand", "value": brand}] for brand in ["Acme", "Fjell", "Orla", "Acme"] * 15],
}


def save(project, folder, dataset="shop", listing=LISTING):
    name, columns = folder.split("/")[0], {key: pa.chunked_array([cells]) for key, cells in listing.items()}
    model = create(SETTINGS[name](), replace(toy.catalogue(False), listing=columns), repeats=False)
    model.fit(toy.sessions(200))
    path = project / "store/models" / dataset / folder
    SavedModel(name, model, toy.sessions(200).counts(toy.ITEMS), {}).save(path)
    return path


def publish(version):
    write_json({"folder": "/".join(version.parts[-2:])}, version.parents[1] / "current.json")
    return load(version.parents[1]) if (version / "weights.safetensors").stat().st_size > 10 else None


def client_of(port, headers=KEYED):
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False, verify=_NO_TLS
    )


@contextmanager
def serving(project, *datasets, key=KEY, origins=(), shown=None):
    """Yield a client that sends the key."""
    datasets = datasets or ["shop"]
    setup = server.Setup(project, datasets, Metrics(datasets, 1), Origins(origins), shown and ShownLog(shown), Key(key))
    with pytest.MonkeyPatch.context() as patch, listen("127.0.0.1", 0)[0] as listener:
        patch.setattr(server, "POLL_SECONDS", 0.02)
        worker, port = server.Server(setup.load(), setup), listener.getsockname()[1]
        thread = threading.Thread(target=worker.run, args=[[listener]])
        thread.start()
        try:
            with client_of(port) as client:
                yield client
        finally:
            worker.should_exit = True
            thread.join()


def status(client):
    return client.get("/version").json()["datasets"]["shop"]


def metrics(client):
    """Each series' value, by its name and its labels' values, as Prometheus reads them."""
    samples = (one for family in text_string_to_metric_families(client.get("/metrics").text) for one in family.samples)
    return {(one.name.removeprefix("windowshop_"), *one.labels.values()): one.value for one in samples}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def as_json(found):
    reasons = found.reasons and [list(map(vars, row)) for row in found.reasons]
    return vars(found) | {"items": found, "scores": pytest.approx(found.scores), "reasons": reasons}
