import os
import uuid

import psycopg
import pytest
import servers
from shop_files import ShopFiles


@pytest.fixture
def shop(tmp_path):
    return ShopFiles(tmp_path / "project")


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as url:
        yield url


@pytest.fixture
def sql(postgres, monkeypatch):
    """Runs statements in an empty database, whose URL is in SHOP_DB."""
    monkeypatch.setenv("SHOP_DB", postgres)
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("drop schema public cascade; create schema public")
        yield connection.execute


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buckets")
    with servers.s3(folder) as environment:
        yield folder, environment


@pytest.fixture
def bucket(s3, monkeypatch):
    """The folder behind a new bucket of the same name."""
    folder, environment = s3
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    (bucket := folder / f"shop-{uuid.uuid4().hex[:8]}").mkdir()
    return bucket
