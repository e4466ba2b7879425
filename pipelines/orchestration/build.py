"""The Dagster definitions that both `windowshop run` and the UI materialise. Loading them does not import torch."""

from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.project import CONFIG_NAME
from windowshop.pipelines.orchestration import triggers
from windowshop.pipelines.orchestration.assets import data, embeddings, experiments, export, report, training
from windowshop.pipelines.orchestration.liveness import PROJECT_TAG
from windowshop.pipelines.orchestration.outline import Deployment, Outline
from windowshop.storage.errors import DataError

JOB = "windowshop"


def build_definitions(project: Path) -> dg.Definitions:
    return define(Deployment(project), Outline.read(project))


def define(deployment: Deployment, outline: Outline) -> dg.Definitions:
    groups = {
        "data": data.ASSETS,
        "features": embeddings.ASSETS,
        "models": training.assets(outline.models),
        "publishing": [training.PUBLISHED, *export.ASSETS, report.asset(linked=not deployment.embedded)],
    }
    _refuse_clashes(outline.models, [asset.step.name for group in groups.values() for asset in group])
    partitions = dg.StaticPartitionsDefinition(list(outline.datasets))
    assets = [asset.define(deployment, name, partitions) for name, group in groups.items() for asset in group]
    job = dg.define_asset_job(
        deployment.name(JOB),
        assets,
        description="Everything, from raw files to the published model.",
        # So that a run which never starts is pruned too.
        run_tags=None if deployment.embedded else {PROJECT_TAG: str(deployment.project)},
    )
    pipeline = dg.Definitions(
        assets=assets,
        jobs=[job],
        schedules=[triggers.schedule(deployment, name, when, job.name) for name, when in outline.datasets.items()],
        sensors=[triggers.sensor(deployment, name, job.name) for name in outline.datasets],
        # A process for each step would import torch each time.
        executor=None if deployment.embedded else dg.in_process_executor,
    )
    if outline.experiments:  # only on request: they take hours, and "Materialize all" would start them
        return dg.Definitions.merge(pipeline, experiments.definitions(deployment, partitions))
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
