"""`windowshop run`: the assets, materialised in this process."""

import uuid
from collections.abc import Sequence
from typing import Any, cast

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, FINDING
from windowshop.pipelines.orchestration.build import JOB, define
from windowshop.pipelines.orchestration.history import open_index
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.pipelines.orchestration.outline import Deployment, Outline
from windowshop.pipelines.orchestration.summary import RunSummary, summarise
from windowshop.storage.errors import DataError

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Capturing the output for the UI would take the terminal away from the progress bars. This is the setting that
# Dagster documents for dagster.yaml.
UNCAPTURED = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}
COUNTED_ASSETS = {
    "images": "images",
    "text": "text_vectors",
    "image": "image_vectors",
    "pseudo_text": "pseudo_text_vectors",
    "pseudo_image": "pseudo_image_vectors",
    "painted": "pseudo_images",
}


def run_dataset(data: Dataset) -> RunSummary:
    """Materialise everything for one data set."""
    result, warnings = materialise(data)
    computed = {name: _computed(result, asset) for name, asset in COUNTED_ASSETS.items()}
    computed["models"] = sum(_computed(result, name) for name in data.models)
    return summarise(data, computed, _computed(result, "refreshed_models"), warnings)


def materialise(
    data: Dataset,
    job_name: str = JOB,
    assets: Sequence[dg.AssetKey] | None = None,
    config: dict[str, Any] | None = None,
) -> tuple[dg.ExecuteInProcessResult, list[str]]:
    """Run a job, or some of its `assets`, and return the findings of the checks that warned too."""
    project = data.layout.project
    run_id = str(uuid.uuid4())
    outline = Outline.read(project).model_copy(update={"experiments": job_name != JOB})
    job = define(Deployment(project, watched=False), outline).resolve_job_def(job_name)
    with dg.DagsterInstance.local_temp(str(instance_folder(project)), UNCAPTURED) as instance, open_index(instance):
        try:
            result = job.execute_in_process(
                QUIET | (config or {}), instance, data.name, asset_selection=assets, run_id=run_id
            )
        except dg.Failure as failure:
            raise DataError(failure.description) from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError:
            if blocking := _failed_checks(instance, run_id, blocking=True):
                raise DataError(" ".join(blocking)) from None
            raise
        return result, _failed_checks(instance, run_id, blocking=False)


def _failed_checks(instance: dg.DagsterInstance, run_id: str, *, blocking: bool) -> list[str]:
    entries = instance.all_logs(run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = [entry.get_dagster_event().asset_check_evaluation_data for entry in entries]
    return [str(check.metadata[FINDING].value) for check in checks if not check.passed and check.blocking == blocking]


def _computed(result: dg.ExecuteInProcessResult, asset: str) -> int:
    return cast(int, result.asset_materializations_for_node(asset)[0].metadata[COMPUTED].value)
