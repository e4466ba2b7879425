"""A crawl that must wait for a host, or that is stopped."""

import io
import signal
import subprocess
import sys

import loopback
import pytest
from loopback import Stall, throttle
from PIL import Image

from windowshop.storage.images.crawl import crawl
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore


def photo(shade):
    buffer = io.BytesIO()
    Image.new("RGB", (24, 32), (shade, 40, 200)).save(buffer, "JPEG")
    return buffer.getvalue()


PHOTOS = {f"{number}.jpg": photo(number * 20) for number in range(12)}


@pytest.fixture
def run(tmp_path):
    def run(urls, **settings):
        settings = CrawlSettings(allow_hosts=["127.0.0.1"], backoff=0, **settings)
        return crawl(urls, store=ImageStore(tmp_path / "store"), image_folder=None, settings=settings)

    return run


def test_retry_after_pauses_its_host_while_others_go_on(run):
    order = []

    def throttled(path, earlier):
        order.append(path)
        return None if earlier else throttle(1)

    with loopback.serve(PHOTOS, throttled) as slow, loopback.serve(PHOTOS, lambda path, _: order.append(path)) as quick:
        crawled = run([slow.url("0.jpg"), quick.url("1.jpg"), quick.url("2.jpg")], concurrency=1, per_host=1)
    assert crawled.computed == 3
    assert order == ["0.jpg", "1.jpg", "2.jpg", "0.jpg"]


CRAWL_IN_ORDER = """
import pathlib, signal, sys
from windowshop.storage.images.crawl import CrawlSettings, ImageStore, crawl
signal.signal(signal.SIGINT, signal.default_int_handler)
settings = CrawlSettings(allow_hosts=["127.0.0.1"], per_host=1)
crawl(sys.argv[2:], store=ImageStore(pathlib.Path(sys.argv[1])), image_folder=None, settings=settings)
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_crawl_resumes(run, tmp_path, stop):
    def kill_at_the_sixth(path, earlier):
        if (path, earlier) == ("5.jpg", 0):
            process.send_signal(stop)
            return Stall()
        return None

    with loopback.serve(PHOTOS, kill_at_the_sixth) as server:
        urls = [server.url(name) for name in PHOTOS]
        process = subprocess.Popen([sys.executable, "-c", CRAWL_IN_ORDER, tmp_path / "store", *urls])
        assert process.wait() != 0
        with next((tmp_path / "store").glob("ledger*")).open("a") as ledger:
            ledger.write('\n["a torn li')
        assert [run(urls, recheck_seconds=0).computed for _ in range(2)] == [7, 0]
    assert [server.hits[name] for name in PHOTOS] == [1] * 5 + [2] + [1] * 6
