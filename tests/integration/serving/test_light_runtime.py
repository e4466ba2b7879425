"""What a serving-only install lacks is never imported."""

import json
import subprocess
import sys

import pytest
import toy
from service import publish, save

from windowshop.models import load
from windowshop.models.errors import ModelError
from windowshop.models.placements.sales import Sales
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SETTINGS

ASK_EVERYTHING = """
import json, sys
from pathlib import Path
from windowshop.pipelines.cli import main

for name in "blend", "sknn", "spop":
    for command in "recommend --why 001", "recommend --placement together --user ann 001", "rerank 001 002":
        main([*command.split(), "--model", name], standalone_mode=False)
print(json.dumps([*sys.modules]))

from windowshop.models import load
from windowshop.pipelines.serving import follower, server

for name in "blend", "sknn", "spop":
    model = load(f"store/models/shop/{name}")
    for placement in "next", "similar", "together", "trending":
        assert all(model.recommend_each([["001"], []] * 20, user="ann", placement=placement, explain=True))
setup = server.Setup(Path.cwd(), ["shop"], server.Metrics(["shop"], 1), server.Origins(()), None)
service = setup.load()
server.Server(service, setup).config.load()
assert service._published["shop"].loaded.source.model == "blend"
print(json.dumps([*sys.modules]))
"""


def test_blend_and_the_counting_models_answer_without_the_training_libraries(tmp_path):
    sessions = toy.sessions(200)
    model = create(SETTINGS["blend"](max_epochs=1, ranker_epochs=1, width=16), toy.catalogue(), repeats=False)
    model.fit(sessions, epochs=1)
    blend = tmp_path / "store/models/shop/blend/one"
    SavedModel("blend", model, sessions.counts(toy.ITEMS), {}, Sales.of(sessions, toy.ITEMS)).save(blend)
    for folder in save(tmp_path, "sknn/one"), save(tmp_path, "spop/one"), blend:
        (folder.parent / "current.json").write_text('{"windowshop_format": 1, "folder": "one"}')
    publish(blend)
    (tmp_path / "windowshop.toml").write_text("[datasets.shop]\n")
    lines = subprocess.check_output([sys.executable, "-c", ASK_EVERYTHING], cwd=tmp_path, text=True).splitlines()
    on_command_line, in_all = (set(json.loads(line)) for line in lines[-2:])
    assert "numba" in on_command_line and not on_command_line & {"pandas", "scipy.linalg", "uvicorn"}
    assert not in_all & {"torch", "dagster", "duckdb", "faiss", "fsspec", "safetensors", "sklearn"}


def test_a_model_that_needs_a_missing_library_says_so(tmp_path, monkeypatch):
    folder = save(tmp_path, "sknn/one")
    monkeypatch.delitem(sys.modules, "windowshop.models.recommenders.baselines.sknn")
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ModelError, match=r"needs scipy\.sparse, which is not installed"):
        load(folder)
