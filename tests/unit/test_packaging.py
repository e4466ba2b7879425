import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_folder_of_source_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [file for top in ("models", "pipelines", "storage") for file in (ROOT / top).rglob("*.py")]
    assert set(listed) == {".".join(["windowshop", *file.parent.relative_to(ROOT).parts]) for file in files}
