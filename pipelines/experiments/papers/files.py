"""Where an experiment's result and its exports lie."""

from pathlib import Path

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments.papers.figures import drawings
from windowshop.pipelines.experiments.papers.formats import FORMATS
from windowshop.pipelines.experiments.papers.measure import Result
from windowshop.storage.store.disk import read_json, replacing, write_json


def folder_of(data: Dataset, paper: str) -> Path:
    return data.layout.store / "experiments" / data.name / paper


def write_result(data: Dataset, result: Result) -> None:
    folder = folder_of(data, result.paper)
    name = result.experiment
    files = {f"{name}.{suffix}": FORMATS[suffix]([result]) for suffix in ("md", "csv", "tex")}
    files |= {f"{name}.{family}.svg": drawing for family, drawing in drawings(result)}
    for stale in folder.glob(f"{name}.*.svg"):
        stale.unlink(missing_ok=True)
    for file, content in files.items():
        with replacing(folder / file) as temporary:
            # Excel reads UTF-8 only behind a byte-order mark.
            temporary.write_text(content, encoding="utf-8-sig" if file.endswith(".csv") else "utf-8")
    write_json(result.model_dump(), folder / f"{name}.json")


def read_result(data: Dataset, paper: str, experiment: str) -> Result:
    return Result.model_validate(read_json(folder_of(data, paper) / f"{experiment}.json"))
