"""What is pruned from a real Dagster instance, and what never is."""

import sqlite3
import stat
from contextlib import closing

import dagster as dg
import pytest
from shop import make_shop, run

from windowshop.pipelines.orchestration import history, triggers
from windowshop.pipelines.orchestration.build import JOB, build_definitions
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.pipelines.orchestration.liveness import PARTITION_TAG, PROJECT_TAG


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.from_config(str(instance_folder(tmp_path))) as instance:
        yield instance


def add_run(instance, project, dataset="shop", job=JOB, status="SUCCESS", makes=None):
    tags = {PARTITION_TAG: dataset} | ({PROJECT_TAG: str(project)} if project else {})
    added = instance.add_run(dg.DagsterRun(job, tags=tags))
    if makes:
        asset = dg.asset(name=makes, partitions_def=dg.StaticPartitionsDefinition([dataset]))(lambda: None)
        made = dg.materialize([asset], partition_key=dataset).get_asset_materialization_events()[0]
        instance.report_dagster_event(made, added.run_id)
    instance.report_dagster_event(dg.DagsterEvent(f"PIPELINE_{status}", job), added.run_id)
    return added.run_id


def stored_runs(instance):
    return {found.run_id for found in instance.get_runs()}


def test_idle_runs_leave_the_history_at_one_size(tmp_path, instance, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 2)
    project = make_shop(tmp_path, models=["spop"])
    folder = instance_folder(project)
    run(project)
    [first] = stored_runs(instance)
    logs = folder / "storage" / first / "compute_logs"  # as a run from the UI leaves them
    logs.mkdir(parents=True)
    (logs / "step.err").write_text("output")
    sizes = []
    for _ in range(5):
        run(project)
        sizes.append(sum(path.stat().st_size for path in folder.rglob("*")))

    kept = stored_runs(instance)
    assert len(kept) == 2 and first not in kept and not logs.parent.exists()
    assert {path.stem for path in (folder / "history/runs").iterdir()} == kept | {"index"}
    with closing(sqlite3.connect(folder / "history/runs/index.db")) as index:
        for table in "asset_check_executions", "event_logs":
            assert {run_id for (run_id,) in index.execute(f"select run_id from {table}")} == kept
    assert sizes[-1] - sizes[1] < 50_000, sizes  # a run that stayed would add ten times that


def test_only_this_projects_older_finished_runs_go(tmp_path, instance, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    gone = [
        add_run(instance, tmp_path, makes="sessions"),
        add_run(instance, tmp_path, status="FAILURE"),
        add_run(instance, tmp_path, job="__ASSET_JOB"),
        add_run(instance, tmp_path, job="reproduce_mmsbr", makes="experiment"),
        add_run(instance, tmp_path, "outlet"),
    ]
    kept = {
        add_run(instance, tmp_path / "another"),
        add_run(instance, None),
        add_run(instance, tmp_path, job="their_job"),
        add_run(instance, tmp_path, status="START"),
        add_run(instance, tmp_path, job="reproduce_mmsbr", makes="experiment"),
        add_run(instance, tmp_path, makes="sessions"),
        add_run(instance, tmp_path, "outlet", makes="sessions"),  # the asset's latest, but not for `shop`
        add_run(instance, tmp_path, status="FAILURE"),
    }
    damaged = instance_folder(tmp_path) / f"history/runs/{gone[1]}.db"
    damaged.write_bytes(b"not a database" * 100)
    with dg.DagsterInstance.from_config(str(instance_folder(tmp_path))) as next_runs_instance:
        history.prune_history(tmp_path, next_runs_instance)
    assert stored_runs(instance) == kept and not damaged.exists()


def test_a_backlog_is_worked_off_over_several_runs_oldest_first(tmp_path, instance, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    monkeypatch.setattr(history, "PRUNING_SECONDS", 0)
    runs = [add_run(instance, tmp_path) for _ in range(3)]
    for first_kept in 1, 2, 2:
        history.prune_history(tmp_path, instance)
        assert stored_runs(instance) == set(runs[first_kept:])


def test_every_job_is_pruned_and_the_sensors_tries_are_kept(tmp_path):
    definitions = build_definitions(make_shop(tmp_path, experiments=True))
    names = [job.name for job in definitions.resolve_all_job_defs()]
    assert len(names) > 2 and all(map(history.OUR_JOBS.fullmatch, names)), names
    assert definitions.resolve_job_def(JOB).run_tags[PROJECT_TAG] == str(tmp_path)
    assert history.KEPT_RUNS > triggers.TRIES


@pytest.mark.parametrize("text", ["", "# mine\ntelemetry:\n  enabled: false\nnux:\n  enabled: false  # the dialog"])
def test_ticks_get_a_limit_in_a_dagster_yaml_that_sets_none(tmp_path, text):
    path = tmp_path / "store/dagster/dagster.yaml"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    path.chmod(0o600)
    for _ in range(2):
        instance_folder(tmp_path)
    assert path.read_text().startswith(text) and path.read_text().count("\nretention:") == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with dg.DagsterInstance.from_config(str(path.parent)) as instance:
        retention = instance.get_settings("retention")
    assert retention["schedule"]["purge_after_days"] > 0
    days = retention["sensor"]["purge_after_days"]
    assert all(days[status] > 0 for status in ("skipped", "failure", "started", "success"))


@pytest.mark.parametrize(
    "text", ["retention:\n  sensor:\n    purge_after_days: -1\n", "{nux: {enabled: false}}", "a: ["]
)
def test_a_dagster_yaml_that_sets_a_limit_or_cannot_be_extended_is_left_alone(tmp_path, text):
    path = tmp_path / "store/dagster/dagster.yaml"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    instance_folder(tmp_path)
    assert path.read_text() == text
