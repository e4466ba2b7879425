"""Hosts behind a firewall, a login, a proxy or a certificate of their own."""

import base64
import io
import socket
import time

import loopback
import pytest
import standins
from loopback import Reply, redirect
from pydantic import ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.images.crawl import crawl
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore


def photo(seed):
    standins.photo(seed, (24, 32)).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


PHOTOS = {f"{number}.jpg": photo(number) for number in range(12)}


@pytest.fixture
def run(tmp_path):
    def run(urls, **settings):
        settings = CrawlSettings(**{"allow_hosts": ["127.0.0.1"], "backoff": 0, **settings})
        return crawl(urls, store=ImageStore(tmp_path / "store"), image_folder=None, settings=settings).table.to_pydict()

    return run


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate := loopback.certificate(tmp_path)))
    return certificate


def urls(server):
    return [server.url(name) for name in PHOTOS]


def sent(server, header):
    return [request.headers.get(header) for request in server.requests]


@pytest.mark.parametrize("block", [Reply(403), Reply(401), Reply(202), redirect("/blocked")])
def test_a_host_that_blocks_the_crawl_is_left_alone_and_asked_again_later(run, block):
    with loopback.serve(PHOTOS, lambda path, _: Reply(403) if path == "blocked" else block) as server:
        assert run(urls(server), per_host=1, give_up_after=3)["status"] == ["denied"] * 3 + ["unavailable"] * 9
        assert sum(server.hits[name] for name in PHOTOS) == 3
        server.faults = {}
        assert run(urls(server))["status"] == ["ok"] * 12


def test_urls_that_are_always_denied_hold_up_neither_other_denied_ones_nor_rechecks(run):
    files = dict(PHOTOS)
    with loopback.serve(files, lambda path, _: None if path == "11.jpg" else Reply(403)) as server:
        run(urls(server), per_host=1)
        server.faults = lambda path, _: Reply(403) if path in ("0.jpg", "1.jpg") else None
        files["11.jpg"] = photo(99)
        first, second = (run(urls(server), per_host=1, give_up_after=2) for _ in range(2))
    assert first["content_hash"][11] == second["content_hash"][11] and server.hits["11.jpg"] == 3
    assert second["status"] == ["denied"] * 2 + ["ok"] * 10


def test_the_rate_spaces_the_requests_to_a_host(run):
    times = []
    with loopback.serve(PHOTOS, lambda *_: times.append(time.monotonic())) as server:
        started = time.monotonic()
        assert run(urls(server), rate=40)["status"] == ["ok"] * 12
    assert all(moment - started >= place / 40 for place, moment in enumerate(times))


@pytest.mark.parametrize("with_port", [False, True])
def test_headers_reach_their_own_host_alone_and_are_stored_nowhere(run, tmp_path, monkeypatch, with_port):
    monkeypatch.setenv("PHOTO_TOKEN", "hush-hush\n")
    with loopback.serve(PHOTOS) as other, loopback.serve(PHOTOS) as own:
        elsewhere = other.url("2.jpg").replace("127.0.0.1", "localhost")
        own.faults = {"a": [redirect("0.jpg")], "b": [redirect(other.url("1.jpg"))], "c": [redirect(elsewhere)]}
        host = f"127.0.0.1:{own.server_port}" if with_port else "127.0.0.1"
        headers = {host: {"X-Token": "env:PHOTO_TOKEN", "user-agent": "ours"}}
        found = run([*map(own.url, "abc"), elsewhere], headers=headers, allow_hosts=["127.0.0.1", "localhost"])
    assert found["status"] == ["ok"] * 4
    assert (sent(own, "X-Token"), sent(own, "User-Agent")) == (["hush-hush"] * 4, ["ours"] * 4)
    assert sent(other, "X-Token") == [None] * 3
    assert not any(b"hush" in file.read_bytes() for file in (tmp_path / "store").glob("*.*"))


def test_headers_do_not_follow_a_redirect_out_of_tls(run, trusted):
    with loopback.serve(PHOTOS) as plain, loopback.serve({}, tls=trusted) as secure:
        secure.faults = {"a": [redirect(plain.url("1.jpg").replace("127.0.0.1", "localhost"))]}
        hosts = ["127.0.0.1", "localhost"]
        run([secure.url("a")], headers={host: {"X-Token": "hush"} for host in hosts}, allow_hosts=hosts)
    assert (sent(secure, "X-Token"), sent(plain, "X-Token")) == (["hush"], [None])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"headers": {"X-Token": "hush"}}, "name the host"),
        ({"headers": {"127.0.0.1": {"X Token": "hush"}}}, "pattern"),
        ({"headers": {"127.0.0.1": {"X-Token": "hush\r\nHost: other"}}}, "one line"),
        ({"headers": {"127.0.0.1": {"X-Token": "env:NO_SUCH_TOKEN"}}}, "NO_SUCH_TOKEN"),
        ({"proxy": "socks5://ann:hush@127.0.0.1"}, "http or https URL"),
    ],
)
def test_a_bad_setting_is_explained_without_its_secret(run, settings, message):
    with loopback.serve(PHOTOS) as server, pytest.raises((DataError, ValidationError), match=message) as caught:
        run(urls(server), **settings)
    assert "hush" not in str(caught.value) and not server.requests


def test_a_proxy_carries_http_and_https_and_keeps_its_login(run, trusted, monkeypatch):
    with loopback.serve(PHOTOS) as proxy, loopback.serve({}) as plain, loopback.serve(PHOTOS, tls=trusted) as secure:
        monkeypatch.setenv("PHOTO_PROXY", proxy.url().replace("//", "//ann:hush@"))
        headers = {f"127.0.0.1:{secure.server_port}": {"X-Token": "token"}}
        found = run([plain.url("1.jpg"), secure.url("2.jpg")], proxy="env:PHOTO_PROXY", headers=headers)
    assert found["status"] == ["ok", "ok"] and not plain.requests
    assert sent(proxy, "Proxy-Authorization") == [f"Basic {base64.b64encode(b'ann:hush').decode()}"] * 2
    assert sent(proxy, "X-Token") == [None] * 2
    assert (sent(secure, "X-Token"), sent(secure, "Proxy-Authorization")) == (["token"], [None])


def test_a_proxy_that_refuses_is_named(run, trusted):
    with loopback.serve({}, lambda *_: Reply(407)) as proxy, loopback.serve(PHOTOS, tls=trusted) as secure:
        assert run([secure.url("1.jpg")], proxy=proxy.url())["detail"] == ["the `proxy` answered HTTP 407"]


def test_a_proxy_is_no_way_to_a_non_public_address(run, monkeypatch):
    def resolve(host, *_, **__):
        if host == "unknown.test":
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("8.8.8.8" if host == "cdn.test" else "127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with loopback.serve(PHOTOS) as proxy:  # which answers itself, so no request leaves it
        hosts = ["cdn.test", "inner.test", "unknown.test"]
        found = run([f"http://{host}/1.jpg" for host in hosts], proxy=proxy.url(), allow_hosts=[])
    assert found["status"] == ["ok", "refused", "unavailable"] and "`allow_hosts`" in found["detail"][2]
    assert [request.target for request in proxy.requests] == ["http://cdn.test/1.jpg"]


def test_long_headers_are_read_up_to_the_limit(run):
    replies = {str(size): [Reply(200, {"Link": "x" * size}, photo(1))] for size in (9_000, 60_000, 70_000)}
    with loopback.serve({}, replies) as server:
        found = run(list(map(server.url, replies)))
    assert found["status"] == ["ok", "ok", "unavailable"] and "limit of 65,536 bytes" in found["detail"][2]


@pytest.mark.parametrize(
    ("options", "message"), [({}, "SSL_CERT_FILE"), ({"expired": True}, "expired"), ({"name": "DNS:a.test"}, "another")]
)
def test_a_bad_certificate_is_explained_and_not_retried(run, tmp_path, monkeypatch, options, message):
    certificate = loopback.certificate(tmp_path, **options)
    if options:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with loopback.serve(PHOTOS, tls=certificate) as server:
        assert message in run([server.url("1.jpg")])["detail"][0] and server.connections == 1
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert run([server.url("1.jpg")])["status"] == ["unavailable" if options else "ok"]
