"""The code of docs/own-model.md, as it stands there."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from lifetime import advance, edit_products, served
from shop import configure, make_shop, run, windowshop

GUIDE = (Path(__file__).parents[3] / "docs/own-model.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def test_the_guides_models_are_trained_recommend_load_and_follow_the_catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    project, (*modules, loading) = (
        make_shop(tmp_path, **tomllib.loads(*blocks("toml"))["datasets"]["shop"]),
        blocks("python"),
    )
    for code in modules:
        (project / code.split()[1]).write_text(code)
    models = run(project)["models"]
    assert min(models[name]["hit@10"] for name in ("follows", "fading")) > 0.9 > models["spop"]["hit@10"]

    command = blocks("sh")[0].splitlines()[-1].split()[1:]
    assert set(windowshop(project, *command).stdout.split()[:4]) == {"006", "009", "010", "011"}
    monkeypatch.chdir(project)
    exec(loading, names := {})
    assert names["found"] == windowshop(project, "recommend", "--model", "fading", "-k", 5, "007", "008").stdout.split()
    assert served(project, "fading").recommender.network.fade == 0.5

    edit_products(project, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    assert advance(project) == 0
    assert all("new" in served(project, name).recommend(["002"], 100) for name in ("follows", "fading"))
    (project / "my_counts.py").write_text(modules[0].replace('"""What', '"""Exactly what') + "# A comment.\n")
    assert advance(project) == 0
    (project / "my_counts.py").write_text(modules[0] + "UNUSED = 1\n")
    assert advance(project) == 1


@pytest.mark.parametrize(
    ("name", "path", "words"),
    [
        *((name, "{}:SPop", f"`{name}` itself") for name in ("items", "windowshop", "config", "reproduce_mmsbr")),
        ("sknn", "{}:SPop", "a name of its own"),
        ("mine", "{}.SPop", "module:Class"),
        ("mine", "{}:Gone", "could not be imported"),
        ("mine", "{}:Training", "not a subclass of Recommender"),
    ],
)
def test_check_refuses_a_plug_in_that_a_run_would(tmp_path, name, path, words):
    configure(tmp_path, models=[name], plugins={name: path.format("windowshop.models.recommenders.baselines.spop")})
    assert words in windowshop(tmp_path, "check", ok=False).stderr
