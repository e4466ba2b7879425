"""Stale assets on the graph. Dagster marks no asset there that has partitions, so a check stands in for its mark."""

from functools import cache

import dagster as dg

# Not exported, but without it the graph does not count the result.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (  # noqa: TID251
    AssetCheckEvaluationTargetMaterializationData,
)

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import FRESH, UP_TO_DATE
from windowshop.pipelines.orchestration.assets.views import as_text
from windowshop.pipelines.orchestration.changes import Fingerprints
from windowshop.pipelines.orchestration.outline import Deployment
from windowshop.pipelines.orchestration.staleness import Records
from windowshop.pipelines.steps.graph import steps_of

_EVALUATION = dg.DagsterEventType.ASSET_CHECK_EVALUATION


def mark_stale(deployment: Deployment, data: Dataset, now: Fingerprints, instance: dg.DagsterInstance) -> None:
    """Each verdict goes to the run that made the asset, and so leaves the history with it."""

    @cache
    def said_in(run_id: str) -> dict[dg.AssetKey, str | None]:
        checks = [one.get_dagster_event().asset_check_evaluation_data for one in instance.all_logs(run_id, _EVALUATION)]
        return {check.asset_key: check.description for check in checks if check.check_name == UP_TO_DATE}

    records = Records.of(data)
    stale = records.stale(data, now)
    for name in records.steps.keys() & {step.name for step in steps_of(data)}:
        key = deployment.key(name)
        made = instance.fetch_materializations(dg.AssetRecordsFilter(key, asset_partitions=[data.name]), limit=1)
        if not made.records or not (run_id := made.records[0].run_id):
            continue
        [latest] = made.records
        verdict = as_text(stale[name].advice) if name in stale else FRESH
        if said_in(run_id).get(key) == verdict:
            continue
        # Red, which shows on a folded group too, only where the change comes in and no schedule will see to it.
        is_error = name in stale and stale[name].origin == name and not data.when.schedule
        evaluation = dg.AssetCheckEvaluation(
            key,
            UP_TO_DATE,
            passed=name not in stale,
            target_materialization_data=AssetCheckEvaluationTargetMaterializationData(
                storage_id=latest.storage_id, run_id=run_id, timestamp=latest.timestamp
            ),
            severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
            description=verdict,
            partition=data.name,
        )
        event = dg.DagsterEvent(_EVALUATION.value, str(latest.event_log_entry.job_name), event_specific_data=evaluation)
        instance.report_dagster_event(event, run_id)
