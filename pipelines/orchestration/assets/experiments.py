"""The papers' experiments: an asset for each, and a job for each paper. The default job has none of them."""

from contextlib import ExitStack

import dagster as dg

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.papers.definitions import PAPERS, Experiment, Paper
from windowshop.pipelines.experiments.papers.files import folder_of, write_result
from windowshop.pipelines.experiments.papers.formats import markdown
from windowshop.pipelines.experiments.papers.measure import measure
from windowshop.pipelines.experiments.papers.plan import Options, check
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, plain_failures
from windowshop.pipelines.orchestration.liveness import alive
from windowshop.pipelines.orchestration.outline import Deployment
from windowshop.pipelines.orchestration.run_lock import progress_in_ui
from windowshop.storage.store.disk import digest

GROUP = "experiments"


class ExperimentConfig(dg.Config, Options):
    """What the launchpad offers."""


def job_name(paper: Paper) -> str:
    return f"reproduce_{paper.name}"


def asset_key(paper: Paper, experiment: Experiment) -> dg.AssetKey:
    return dg.AssetKey([GROUP, f"{paper.name}_{experiment.name}"])


NAMES = {  # of the jobs and ops
    name
    for paper in PAPERS.values()
    for name in (job_name(paper), *(asset_key(paper, one).to_python_identifier() for one in paper.experiments))
}


def definitions(deployment: Deployment, partitions: dg.StaticPartitionsDefinition) -> dg.Definitions:
    project = deployment.project

    def define(paper: Paper, experiment: Experiment) -> dg.AssetsDefinition:
        @dg.asset(
            key=deployment.key(*asset_key(paper, experiment).path),
            description=f"{experiment.title}: {experiment.place} of {paper.authors}",
            group_name=deployment.name(GROUP),
            kinds={"python"},
            deps=[deployment.key("sessions"), deployment.key("item_features")],
            partitions_def=partitions,
            op_tags={"dagster/priority": -paper.experiments.index(experiment)},  # the main table first
        )
        def asset(context: dg.AssetExecutionContext, config: ExperimentConfig) -> dg.MaterializeResult[None]:
            with plain_failures(), ExitStack() as run:
                if deployment.embedded:
                    run.enter_context(progress_in_ui(context.log))
                # With assets of the pipeline in the run, its resource has seen to these.
                elif all(key.path[0] == GROUP for key in context.job_def.asset_layer.executable_asset_keys):
                    run.enter_context(alive(project, context.instance, context.run.run_id))
                    run.enter_context(progress_in_ui(context.log))
                work = ExperimentContext(load_dataset(project, context.partition_key))
                check(work, paper, config)
                result = measure(work, paper, experiment, config)
            write_result(work.data, result)
            return dg.MaterializeResult(
                data_version=dg.DataVersion(digest(result.model_dump(exclude={"trained"}))),
                metadata={
                    "table": dg.MetadataValue.md(markdown([result])),
                    COMPUTED: result.trained,
                    "rows that failed": result.failed,
                    "exports": dg.MetadataValue.path(folder_of(work.data, paper.name)),
                },
            )

        return asset

    assets = []
    jobs = []
    for paper in PAPERS.values():
        own = [define(paper, experiment) for experiment in paper.experiments]
        assets += own
        name = deployment.name(job_name(paper))
        jobs.append(dg.define_asset_job(name, own, description=f"The experiments of {paper.authors}"))
    return dg.Definitions(assets=assets, jobs=jobs)
