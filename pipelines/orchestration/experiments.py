"""The Dagster runs behind `tune` and `reproduce`."""

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments.papers.definitions import Experiment, Paper
from windowshop.pipelines.experiments.papers.files import read_result
from windowshop.pipelines.experiments.papers.measure import Result
from windowshop.pipelines.experiments.papers.plan import Options
from windowshop.pipelines.orchestration.assets import data as data_assets
from windowshop.pipelines.orchestration.assets import embeddings
from windowshop.pipelines.orchestration.assets.experiments import asset_key, job_name
from windowshop.pipelines.orchestration.runner import materialise


def prepare(data: Dataset) -> None:
    """Bring the split and the item features up to date, as `run` does. No model is trained or published."""
    keys = [dg.AssetKey(asset.step.name) for asset in (*data_assets.ASSETS, *embeddings.ASSETS)]
    materialise(data, assets=keys)


def run_experiments(data: Dataset, paper: Paper, experiments: list[Experiment], options: Options) -> list[Result]:
    prepare(data)
    keys = [asset_key(paper, experiment) for experiment in experiments]
    configs = {key.to_python_identifier(): {"config": options.model_dump(exclude_none=True)} for key in keys}
    materialise(data, job_name(paper), keys, {"ops": configs})
    return [read_result(data, paper.name, experiment.name) for experiment in experiments]
