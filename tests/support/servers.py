"""A real PostgreSQL and a real S3 server on 127.0.0.1. A test that needs one is skipped without its program."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PASSWORD = "tr0ub4dor-of-the-database"
S3_KEY, S3_SECRET = "key-of-the-tests", "secret-of-the-bucket"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _running(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            deadline = time.monotonic() + 60
            while not is_ready():
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def postgres():
    """Yield the URL of a new database."""
    import psycopg

    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    if not (initdb := shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))):
        pytest.skip("needs PostgreSQL")
    port = free_port()
    url = f"postgresql://owner:{PASSWORD}@127.0.0.1:{port}/postgres"

    def is_ready():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    # It refuses to run as root, and no other user may enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        options = "-D data -U owner --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([initdb, *options.split()], cwd=folder, user=user, check=True, capture_output=True)
        server = [Path(initdb).resolve().with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
        with _running([*server, "-k", "", "-F"], is_ready, cwd=folder, user=user):
            yield url


@contextmanager
def s3(folder):
    """Serve each folder of `folder` as a bucket, and yield the environment with which a client finds only that."""
    rclone = shutil.which("rclone")
    if not rclone or b" s3 " not in subprocess.run([rclone, "serve", "--help"], capture_output=True).stdout:
        pytest.skip("needs rclone 1.65 or later")
    port = free_port()

    def is_ready():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    # With a cache time of 0, rclone loops for ever after an upload.
    options = f"--addr 127.0.0.1:{port} --auth-key {S3_KEY},{S3_SECRET} --dir-cache-time 1ms --config {os.devnull}"
    with _running([rclone, "serve", "s3", folder, *options.split()], is_ready):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": S3_KEY,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": "127.0.0.1",
        }
