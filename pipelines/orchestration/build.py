"""The Dagster definitions that both `windowshop run` and the UI materialise. Loading them does not import torch."""

from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.config.project import CONFIG_NAME
from windowshop.pipelines.orchestration import triggers
from windowshop.pipelines.orchestration.assets import data, embeddings, experiments, export, report, training
from windowshop.pipelines.orchestration.liveness import PROJECT_TAG
from windowshop.storage.errors import DataError

JOB = "windowshop"


def build_definitions(project: Path, *, with_experiments: bool = False) -> dg.Definitions:
    """The experiments take hours, so they are there only on request: "Materialize all" would start them."""
    datasets = load_config(project)
    partitions = dg.StaticPartitionsDefinition(list(datasets))
    models = dict.fromkeys(name for dataset in datasets.values() for name in dataset.models)
    wanted = [*data.ASSETS, *embeddings.ASSETS, *training.assets(models), *export.ASSETS, *report.ASSETS]
    _refuse_clashes(models, [asset.step.name for asset in wanted])
    assets = [asset.define(project, partitions) for asset in wanted]
    job = dg.define_asset_job(
        JOB,
        assets,
        description="Everything, from raw files to the published model.",
        run_tags={PROJECT_TAG: str(project)},  # so that a run which never starts is pruned too
    )
    pipeline = dg.Definitions(
        assets=assets,
        jobs=[job],
        schedules=[triggers.schedule(dataset, JOB) for dataset in datasets.values() if dataset.when.schedule],
        sensors=[triggers.sensor(dataset, JOB) for dataset in datasets.values()],
        # A process for each step would import torch each time.
        executor=dg.in_process_executor,
    )
    if with_experiments or any(dataset.run.experiments for dataset in datasets.values()):
        return dg.Definitions.merge(pipeline, experiments.definitions(project, partitions))
    return pipeline


def _refuse_clashes(models: Iterable[str], steps: list[str]) -> None:
    """A model's name becomes an asset's."""
    for model in models:
        if steps.count(model) > 1 or model in (JOB, *experiments.NAMES) or _is_reserved(model):
            raise DataError(f"{CONFIG_NAME}: the pipeline uses the name `{model}` itself. Rename that plug-in model.")


def _is_reserved(name: str) -> bool:
    try:
        dg.op(name=name)(lambda: None)
    except dg.DagsterInvalidDefinitionError:
        return True
    return False
