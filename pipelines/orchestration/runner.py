"""`windowshop run`: the assets, materialised in this process."""

import uuid
from collections.abc import Sequence
from typing import Any

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import COMPUTED
from windowshop.pipelines.orchestration.build import JOB, build_definitions
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.pipelines.report.page import report_path
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_json
from windowshop.storage.store.registry import version_of
from windowshop.storage.store.step_cache import recall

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


def run_dataset(data: Dataset) -> dict[str, Any]:
    """Materialise everything for one data set, and sum it up as `run --json` does."""
    return _summary(data, *materialise(data))


def materialise(
    data: Dataset,
    job_name: str = JOB,
    assets: Sequence[dg.AssetKey] | None = None,
    config: dict[str, Any] | None = None,
) -> tuple[dg.ExecuteInProcessResult, list[str]]:
    """Run a job, or some of its `assets`, and return the findings of the checks that warned too."""
    home, run_id = data.layout.home, str(uuid.uuid4())
    job = build_definitions(home, with_experiments=job_name != JOB).resolve_job_def(job_name)
    with dg.DagsterInstance.local_temp(str(instance_folder(home)), UNCAPTURED) as instance:
        try:
            result = job.execute_in_process(
                QUIET | (config or {}), instance, data.name, asset_selection=assets, run_id=run_id
            )
        except dg.Failure as failure:
            raise DataError(failure.description) from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError:
            if blocking := _failed_checks(instance, run_id, dg.AssetCheckSeverity.ERROR):
                raise DataError(" ".join(blocking)) from None
            raise
        return result, _failed_checks(instance, run_id, dg.AssetCheckSeverity.WARN)


def _failed_checks(instance: dg.DagsterInstance, run_id: str, severity: dg.AssetCheckSeverity) -> list[str]:
    entries = instance.all_logs(run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = [entry.get_dagster_event().asset_check_evaluation_data for entry in entries]
    return [str(check.description) for check in checks if not check.passed and check.severity == severity]


def _summary(data: Dataset, result: dg.ExecuteInProcessResult, warnings: list[str]) -> dict[str, Any]:
    def computed(asset: str) -> Any:
        return result.asset_materializations_for_node(asset)[0].metadata[COMPUTED].value

    ingested, split = recall(data.layout, "events"), recall(data.layout, "sessions")
    registry, features = data.registry, recall(data.layout, "item_features")
    published, history, trained = registry.current(), registry.history(), sum(map(computed, data.models))
    if rejected := sum(ingested["rejected"].values()):
        warnings.append(f"Rejected rows: {rejected:,}. {ingested['rejected_file']} says which and why.")
    if data.source.has_shop_catalogue and ingested["unmatched_events"]:
        warnings.append(
            f"Events that name no product of the catalogue: {ingested['unmatched_events']:,}. Such a product is "
            "never recommended, and counts as a miss."
        )
    return {
        "counts": {key: split[key] for key in ("events", "sessions", "items")}
        | {"events_read": ingested["events"], "rejected": rejected, "filtered": ingested["filtered"]},
        "split": {key: split[key] for key in ("protocol", "hash", "parts", "examples", "steps")},
        "computed": {name: computed(asset) for name, asset in COUNTED_ASSETS.items()} | {"models": trained},
        "refreshed": computed("refreshed_models"),
        "hide_items": data.run.hide_items,
        "models": {
            name: record["test"] | record
            for name, record in read_json(data.layout.report("evaluation"))["models"].items()
        },
        "published": published.parent.name,
        "folder": str(published),
        "version": version_of(published),
        "pinned": history.pinned,
        "decision": history.decision and vars(history.decision),
        "pca": features["pca"],
        "report": str(report_path(data)),
        "notes": ingested["notes"] + split["notes"] + features["notes"] + (features["changes"] if trained else []),
        "warnings": warnings,
    }
