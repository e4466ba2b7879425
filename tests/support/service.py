"""The HTTP service on loopback, in a thread of the test's process."""

import threading
import time
from contextlib import contextmanager

import httpx
import pytest

from windowshop.pipelines.serving import app
from windowshop.pipelines.serving.server import create_server, listen


@contextmanager
def serving(project, *datasets):
    with pytest.MonkeyPatch.context() as patch, listen("127.0.0.1", 0) as listener:
        patch.setattr(app, "POLL_SECONDS", 0.02)
        server, port = create_server(app.create_app(project, datasets or ["shop"])), listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def as_json(found):
    reasons = found.reasons and [list(map(vars, row)) for row in found.reasons]
    return vars(found) | {"items": found, "scores": pytest.approx(found.scores), "reasons": reasons}
