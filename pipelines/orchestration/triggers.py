"""Each data set's schedule, and the sensor that watches its files. Both say why when they start no run."""

import json
import re
import time
import warnings
from collections.abc import Callable

import dagster as dg

from windowshop.models.errors import ModelError
from windowshop.pipelines.config.dataset import Dataset, load_dataset
from windowshop.pipelines.config.project import CONFIG_NAME
from windowshop.pipelines.config.schedule import ScheduleSettings
from windowshop.pipelines.migrations import migrate_last_run
from windowshop.pipelines.orchestration.assets.marks import mark_stale
from windowshop.pipelines.orchestration.changes import Fingerprints, changes, fingerprints
from windowshop.pipelines.orchestration.liveness import active_run, clear_dead_runs
from windowshop.pipelines.orchestration.outline import Deployment
from windowshop.pipelines.orchestration.pacing import TICK_SECONDS, pacing, seconds_until_next_look
from windowshop.pipelines.steps.features.photos import waiting_pseudo_images
from windowshop.pipelines.steps.graph import RAW_FILES, steps_of
from windowshop.pipelines.steps.inputs import has_unwatched_photos
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest

Decision = dg.RunRequest | dg.SkipReason

REASON_TAG = "windowshop/reason"
INPUTS_TAG = "windowshop/inputs"
NIGHTLY = "0 3 * * *"
TRIES = 3  # of the sensor, on the same inputs
RETRY_SECONDS = 600


def schedule(deployment: Deployment, dataset: str, when: ScheduleSettings, job: str) -> dg.ScheduleDefinition:
    """Without a `schedule` in the config it is nightly, and off until it is switched on in the UI."""
    cron = when.schedule or NIGHTLY
    _check_cron(cron, f"{CONFIG_NAME}: `datasets.{dataset}.schedule`")

    def rule(data: Dataset) -> Decision:
        if when.schedule and not data.when.schedule:
            return dg.SkipReason("The config no longer has a `schedule`.")
        return _on_schedule(data)

    @dg.schedule(
        cron,
        name=deployment.name(_name("retrain", dataset)),
        job_name=job,
        execution_timezone=when.schedule_timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if when.schedule else dg.DefaultScheduleStatus.STOPPED,
        description=f"Retrains {dataset}, unless nothing has changed. The key `schedule` sets the time.",
    )
    def retrain(context: dg.ScheduleEvaluationContext) -> Decision:
        # A missing export should show as a failed run, where people look, and not as one more skipped night.
        on_fault = dg.RunRequest(partition_key=dataset, tags={REASON_TAG: "the inputs could not be read"})
        return _decide(deployment, dataset, context.instance, rule, on_fault)

    return retrain


def sensor(deployment: Deployment, dataset: str, job: str) -> dg.SensorDefinition:
    @dg.sensor(
        name=deployment.name(_name("watch", dataset)),
        job_name=job,
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=f"Runs {dataset} when its files change, marks its stale assets, and clears away killed runs.",
    )
    def watch(context: dg.SensorEvaluationContext) -> Decision:
        return _decide(deployment, dataset, context.instance, lambda data: _look(deployment, data, context), None)

    return watch


def _check_cron(cron: str, place: str) -> None:
    try:
        # Dagster only warns of a step that is too large, and then runs more often than was meant.
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found a cron schedule with an interval")
            dg.ScheduleDefinition("probe", cron_schedule=cron, job_name="probe")
    except dg.DagsterInvalidDefinitionError:
        advice = 'write minute, hour, day, month and weekday as cron does: "0 3 * * *" is daily at 03:00'
        raise DataError(f"{place}: {advice}.") from None
    except UserWarning:
        advice = 'a step must fit its field: every two hours is "0 */2 * * *", not "*/120 * * * *"'
        raise DataError(f"{place}: {advice}.") from None


def _name(verb: str, dataset: str) -> str:
    """Dagster allows fewer letters in a name than a data set's may have."""
    plain = re.sub(r"\W", "_", dataset, flags=re.ASCII)
    return f"{verb}_{plain}" if plain == dataset else f"{verb}_{plain}_{digest(dataset)[:6]}"


def _decide(
    deployment: Deployment,
    name: str,
    instance: dg.DagsterInstance,
    rule: Callable[[Dataset], Decision],
    on_fault: Decision | None,
) -> Decision:
    project = deployment.project
    if not deployment.embedded:
        clear_dead_runs(project, instance)
    if run_id := active_run(project, instance, name, trust_status=deployment.embedded):
        return dg.SkipReason(f"Run {run_id[:8]} of {name} is active.")
    try:
        data = load_dataset(project, name)
        migrate_last_run(data)
        return rule(data)
    except (DataError, ModelError, OSError) as error:
        return on_fault or dg.SkipReason(f"A run would fail: {error}")


def _on_schedule(data: Dataset) -> Decision:
    changed = changes(data, fingerprints(data))
    if changed is None:
        reason = "first run"
    elif changed:
        reason = f"changed: {', '.join(changed)}"
    elif data.registry.history().awaits_gate:
        reason = "a rollback has ended"
    elif has_unwatched_photos(data):
        reason = "only a run can recheck the photos"
    elif waiting_pseudo_images(data):
        reason = "pseudo-images are still to be generated"
    else:
        return dg.SkipReason("Nothing has changed since the last run: not the files, the config or the code.")
    return dg.RunRequest(partition_key=data.name, tags={REASON_TAG: reason})


def _look(deployment: Deployment, data: Dataset, context: dg.SensorEvaluationContext) -> Decision:
    if not data.when.watch:
        unseen = RAW_FILES if data.source.remote_tables else None  # a bucket or a database is left in peace
        now = {step.name: step.fingerprint(data) for step in steps_of(data) if step is not unseen}
        mark_stale(deployment, data, now, context.instance)
        return dg.SkipReason("The config says `watch = false`.")
    if (wait := seconds_until_next_look(data)) > 0:
        return dg.SkipReason(f"To spare the database, it is not queried again for {wait:.0f} s.")
    with pacing(data):
        now = fingerprints(data)
    mark_stale(deployment, data, now, context.instance)
    return _on_change(data, now, context)


def _on_change(data: Dataset, now: Fingerprints, context: dg.SensorEvaluationContext) -> Decision:
    changed = changes(data, now)
    if changed is None:
        return dg.SkipReason(f"{data.name} has never been run to the end. Start its first run yourself.")
    # Saving the config or upgrading is no request for hours of training, so those wait for the schedule.
    if not {"files", "photos", "forgotten"}.intersection(changed):
        return dg.SkipReason("No source file has changed since the last run.")

    inputs = digest(now)
    seen, since = json.loads(context.cursor or "[null, 0]")
    if seen != inputs:
        context.update_cursor(json.dumps([inputs, since := time.time()]))
    if time.time() - since < data.when.settle_seconds:
        return dg.SkipReason("Files have changed, and may still be being written. Waiting until they stay as they are.")

    tags = {INPUTS_TAG: inputs}
    tries = context.instance.get_run_records(dg.RunsFilter(tags=tags))  # newest first
    if tries:
        last = tries[0].dagster_run
        if len(tries) >= TRIES or last.status == dg.DagsterRunStatus.CANCELED:
            return dg.SkipReason(f"Run {last.run_id[:8]} failed or was cancelled on these files. Waiting for a change.")
        if (wait := tries[0].update_timestamp.timestamp() + RETRY_SECONDS - time.time()) > 0:
            return dg.SkipReason(f"Run {last.run_id[:8]} failed on these files. Trying again in {wait:.0f} s.")
    tags[REASON_TAG] = f"changed: {', '.join(changed)}"
    return dg.RunRequest(f"{inputs}-{len(tries)}", partition_key=data.name, tags=tags)
