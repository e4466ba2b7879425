import asyncio
import gzip
import io
import json
import os
import threading

import loopback
import pytest
from loopback import Cut, Drop, Endless, Reply, Stall, redirect, throttle
from PIL import Image

from windowshop.storage.images.crawl import crawl
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore, hash_of
from windowshop.storage.images.web.addresses import is_allowed, is_public


def photo(shade, format="JPEG"):
    buffer = io.BytesIO()
    Image.new("RGB", (24, 32), (shade, 40, 200)).save(buffer, format)
    return buffer.getvalue()


PHOTOS = {f"{number}.jpg": photo(number * 20) for number in range(12)}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, data in PHOTOS.items():
        (tmp_path / "photos" / name).write_bytes(data)
    return tmp_path / "photos"


@pytest.fixture
def run(tmp_path, folder):
    def run(locations, store="store", image_folder=folder, **settings):
        settings = CrawlSettings(**{"allow_hosts": ["127.0.0.1"], "backoff": 0, **settings})
        return crawl(locations, store=ImageStore(tmp_path / store), image_folder=image_folder, settings=settings)

    return run


def column(crawled, name="status"):
    return crawled.table[name].to_pylist()


def test_rows_align_with_locations_and_a_second_run_does_nothing(run, folder):
    (folder / "page.jpg").write_text("<html>")
    locations = ["1.jpg", None, "gone.jpg", " ", "1.jpg", str(folder / "2.jpg"), "page.jpg", ".\\3.jpg"]
    first, second = run(locations), run(locations)
    assert column(first, "location") == locations
    assert column(first) == ["ok", "none", "not_found", "none", "ok", "ok", "broken", "ok"]
    assert [value is not None for value in column(first, "content_hash")] == [s == "ok" for s in column(first)]
    assert (first.computed, second.computed) == (3, 0)
    assert second.table == first.table


def test_a_changed_file_is_noticed_even_with_its_size_and_date_kept(run, folder):
    path = folder / "a.bmp"
    path.write_bytes(photo(1, "BMP"))
    before, status = run(["a.bmp", "1.jpg"]), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(photo(2, "BMP"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = run(["a.bmp", "1.jpg"])
    assert after.computed == 1
    assert column(after, "content_hash")[0] != column(before, "content_hash")[0]


def test_a_photo_deleted_from_the_store_is_restored(run, tmp_path):
    path = ImageStore(tmp_path / "store").path(column(run(["1.jpg"]), "content_hash")[0])
    path.unlink()
    assert run(["1.jpg"]).computed == 1
    assert path.exists()


def test_a_cell_cannot_leave_the_image_folder(run, folder, tmp_path):
    secret = tmp_path / "photos-private" / "secret.jpg"
    secret.parent.mkdir()
    secret.write_bytes(photo(1))
    (folder / "link.jpg").symlink_to(secret)
    (folder / "linked").symlink_to(secret.parent)
    (folder / "loop").symlink_to("loop")
    escapes = ["../photos-private/secret.jpg", "..\\photos-private\\secret.jpg", str(secret), secret.as_uri()]
    escapes += ["link.jpg", "linked/secret.jpg", "loop", "loop/../link.jpg", "a\0.jpg", "a" * 5000]
    assert column(run(escapes)) == ["refused"] * len(escapes)
    assert column(run([str(secret), "1.jpg"], image_folder=None)) == ["refused"] * 2


def test_pipes_folders_and_large_files_are_not_read(run, folder):
    os.mkfifo(folder / "pipe.jpg")
    assert column(run(["pipe.jpg", ".", "1.jpg"], max_bytes=100)) == ["not_found", "not_found", "too_large"]
    assert column(run(["1.jpg"])) == ["ok"]


def test_a_troubled_server_gives_the_same_photos_as_the_folder(run, folder, tmp_path):
    troubles = [Drop(), throttle(), Cut(), Reply(503)]
    with loopback.serve(folder, dict.fromkeys(PHOTOS, troubles)) as server:
        fetched = run([server.url(name) for name in PHOTOS], store="web")
    read = run(list(PHOTOS))
    assert fetched.computed == len(PHOTOS)
    assert column(fetched, "content_hash") == column(read, "content_hash")
    for key in column(read, "content_hash"):
        assert ImageStore(tmp_path / "web").open(key).tobytes() == ImageStore(tmp_path / "store").open(key).tobytes()


def test_only_transient_failures_are_retried_now_and_later(run):
    files = {**PHOTOS, "page.jpg": b"<html>", "half.jpg": photo(1)[:-9]}
    with loopback.serve(files, {"1.jpg": [Reply(500)] * 3, "2.jpg": [Reply(403)]}) as server:
        names = ["0.jpg", "1.jpg", "2.jpg", "gone.jpg", "page.jpg", "half.jpg"]
        urls = [server.url(name) for name in names]
        assert column(run(urls, retries=2)) == ["ok", "unavailable", "denied", "not_found", "broken", "broken"]
        assert [server.hits[name] for name in names] == [1, 3, 1, 1, 1, 1]
        assert [run(urls, recheck_seconds=0).computed for _ in range(2)] == [2, 0]
        assert [server.hits[name] for name in names] == [1, 4, 2, 1, 1, 1]
        run(urls, retry_missing=True, recheck_seconds=0)
        assert [server.hits[name] for name in names] == [1, 4, 2, 2, 2, 2]


@pytest.mark.parametrize("wait", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_leaves_the_host_for_a_later_run(run, wait):
    with loopback.serve(PHOTOS, {"0.jpg": [throttle(wait)]}) as server:
        urls = [server.url(name) for name in PHOTOS]
        crawled = run(urls, per_host=1)
        assert len(server.requests) == 1
        assert set(column(crawled)) == {"unavailable"}
        assert "max_wait" in column(crawled, "detail")[-1]
        assert run(urls).computed == len(PHOTOS)


def test_a_dead_host_costs_a_few_requests(run):
    with loopback.serve({}, lambda *_: Reply(503)) as dead, loopback.serve(PHOTOS) as alive:
        crawled = run([*(dead.url(f"{number}.jpg") for number in range(3000)), alive.url("1.jpg")])
    assert column(crawled) == ["unavailable"] * 3000 + ["ok"]
    assert len(dead.requests) <= (32 + 16) * 5


def test_urls_that_always_fail_do_not_starve_the_rest(run):
    with loopback.serve(PHOTOS, lambda path, _: Reply(500) if path in ("0.jpg", "1.jpg") else None) as server:
        urls = [server.url(name) for name in PHOTOS]
        assert [run(urls, per_host=1, give_up_after=2).computed for _ in range(2)] == [0, 10]


@pytest.mark.parametrize("limit", ["per_host", "concurrency"])
def test_requests_in_flight_reach_the_limit_and_stay_within_it(run, limit):
    together, inside, counts = threading.Barrier(3, timeout=20), set(), []

    def meet(path, _):
        inside.add(path)
        together.wait()
        counts.append(len(inside))
        together.wait()
        inside.remove(path)

    with loopback.serve(PHOTOS, meet) as server:
        assert run([server.url(name) for name in PHOTOS], **{limit: 3}).computed == 12
    assert max(counts) == 3


def test_reads_are_bounded_in_time(run):
    with loopback.serve({}, {"a": [Stall()]}) as server:
        crawled = run([server.url("a")], timeout=0.1, retries=0)
    assert (column(crawled), column(crawled, "detail")) == (["unavailable"], ["no whole answer within 0.1 s"])


def test_reads_are_bounded_in_size(run):
    bomb = Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(5_000_000)))
    with loopback.serve({"long": bytes(200_000)}, {"endless": [Endless()], "bomb": [bomb]}) as server:
        crawled = run([server.url(name) for name in ("long", "endless", "bomb")], max_bytes=100_000)
    assert column(crawled) == ["too_large"] * 3


def test_redirects_are_followed_but_not_for_ever_nor_to_files(run, folder):
    faults = {"a/moved": [redirect("../1.jpg")], "loop": [redirect("loop")] * 9}
    faults["file"] = [redirect((folder / "1.jpg").as_uri())]
    with loopback.serve(PHOTOS, faults) as server:
        assert column(run([server.url(name) for name in faults])) == ["ok", "denied", "refused"]


def test_urls_are_escaped_once(run):
    with loopback.serve({"é b.jpg": photo(1), "a.jpg": photo(2)}) as server:
        assert run([server.url("é b.jpg"), server.url("a.jpg?sign=a%2Fb%7E")], per_host=1).computed == 2
    assert [request.target for request in server.requests] == ["/%C3%A9%20b.jpg", "/a.jpg?sign=a%2Fb%7E"]


def test_malformed_urls_are_refused(run):
    urls = ["http://", "http://[oops/a.jpg", "http://127.0.0.1:port/a.jpg", "data:image/png;base64,AAAA"]
    assert column(run(urls)) == ["refused"] * len(urls)


def test_non_public_addresses_are_refused_until_allowed(run):
    with loopback.serve(PHOTOS) as server:
        url = server.url("1.jpg")
        spellings = [url, *(url.replace("127.0.0.1", host) for host in ("localhost", "[::ffff:127.0.0.1]", "127.1"))]
        crawled = run(spellings, allow_hosts=[])
        assert column(crawled) == ["refused"] * 4
        assert 'add "localhost" to `allow_hosts`' in column(crawled, "detail")[1]
        assert server.requests == []
        assert column(run(spellings[:2])) == ["ok", "refused"]


def test_an_allowed_host_cannot_redirect_to_another_non_public_one(run):
    with loopback.serve(PHOTOS) as inner, loopback.serve({}, {"a": [redirect(inner.url("1.jpg"))]}) as outer:
        assert column(run([outer.url("a")], allow_hosts=[f"127.0.0.1:{outer.server_port}"])) == ["refused"]
    assert (len(outer.requests), len(inner.requests)) == (1, 0)


def test_address_classes():
    public = ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    private = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0"]
    private += ["224.0.0.1", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1", "::10.0.0.1"]
    private += ["::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "localhost"]
    assert [address for address in public + private if is_public(address)] == public
    assert is_allowed("::1", 80, ["[::1]:80"])
    assert is_allowed("photos.lan", 80, ["Photos.LAN"])
    assert not is_allowed("my.photos.lan", 80, ["photos.lan"])


@pytest.mark.parametrize(
    ("validator", "condition"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]
)
def test_a_photo_replaced_behind_its_url_is_found_and_the_others_are_not_sent_again(run, validator, condition):
    files, statuses = dict(PHOTOS), []

    def answer(path, _):
        version = f'"{hash_of(files[path])}"'
        held = [request.headers.get(condition) for request in server.requests if request.path == path][-1]
        reply = Reply(304) if held == version else Reply(200, {validator: version}, files[path])
        statuses.append(reply.status)
        return reply

    with loopback.serve({}, answer) as server:
        urls = [server.url(name) for name in files]
        run(urls)
        files["3.jpg"] = photo(255)
        crawled = run(urls)
        assert (crawled.computed, run(urls).computed) == (1, 0)
    assert column(crawled, "content_hash") == list(map(hash_of, files.values()))
    assert (statuses.count(200), statuses.count(304)) == (12 + 1, 11 + 12)


def test_rechecks_rotate_within_their_share_of_a_run(run, monkeypatch):
    monkeypatch.setattr("windowshop.storage.images.crawl._RECHECKS_PER_SECOND", 2)
    with loopback.serve(PHOTOS) as server:
        for _ in range(4):
            run([server.url(name) for name in PHOTOS])
    assert list(server.hits.values()) == [2] * 12


def test_without_a_validator_a_photo_is_fetched_again_only_when_overdue(run):
    with loopback.serve({}, lambda path, earlier: Reply(200, {}, photo(earlier * 99))) as server:
        assert [run([server.url("a")], recheck_days=days).computed for days in (7, 7, 0)] == [1, 0, 1]
    assert len(server.requests) == 2


@pytest.mark.parametrize("fault", [Reply(404), Reply(503), Reply(200, {}, b"<html>"), Stall()])
def test_a_recheck_that_fails_keeps_the_photo_and_is_not_repeated(run, fault):
    with loopback.serve(PHOTOS, lambda _, earlier: fault if earlier else None) as server:
        first, second = (run([server.url("1.jpg")], recheck_seconds=0.3, timeout=600) for _ in range(2))
    assert second.table == first.table and len(server.requests) <= 2


def test_a_ledger_without_validators_is_read_and_a_long_one_is_shortened(run, tmp_path):
    with loopback.serve(PHOTOS) as server:
        line = json.dumps([server.url("1.jpg"), "", "ok", None, ImageStore(tmp_path / "store").put(PHOTOS["1.jpg"])])
        (ledger := tmp_path / "store/ledger-v1.jsonl").write_text(f"\n{line}" * 2000)
        assert column(run([server.url("1.jpg")], recheck_days=1e9)) == ["ok"] and not server.requests
        assert [run([server.url("1.jpg")]).computed for _ in range(2)] == [0, 0]
    assert ["If-None-Match" in request.headers for request in server.requests] == [False, True]
    assert len(ledger.read_text().splitlines()) < 5


def test_the_crawl_works_inside_a_running_event_loop(run):
    async def notebook_cell():
        return run([server.url("1.jpg")])

    with loopback.serve(PHOTOS) as server:
        assert column(asyncio.run(notebook_cell())) == ["ok"]
