"""A project among a team's own Dagster definitions."""

import runpy
from datetime import UTC, datetime

import dagster as dg
import pytest
from forked import IMPORTS
from shop import make_shop, run

from windowshop.pipelines.definitions import project_definitions

TEAM = """
import shutil
from pathlib import Path

import dagster as dg

from windowshop.pipelines.definitions import project_definitions

HERE = Path(__file__).parent


@dg.asset
def events():
    shutil.copy(HERE / "warehouse.csv", HERE / "events.csv")


theirs = dg.Definitions(assets=[events], jobs=[dg.define_asset_job("all")], executor=dg.multiprocess_executor)
defs = dg.Definitions.merge(theirs, project_definitions(HERE, key_prefix="recs", deps=[events]))


def job():
    return defs.resolve_job_def("all")
"""


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as instance:
        yield instance


def test_the_assets_follow_the_teams_own_under_its_multiprocess_executor(tmp_path, instance):
    project = make_shop(tmp_path / "project", models=["spop"])
    (project / "events.csv").rename(project / "warehouse.csv")
    (project / "team.py").write_text(TEAM)
    job = dg.build_reconstructable_job("team", "job", reconstructor_working_directory=str(project))
    forks = {"start_method": {"forkserver": {"preload_modules": IMPORTS}}, "max_concurrent": 3}
    tags = {"dagster/partition": "shop"}
    with dg.execute_job(job, instance, {"execution": {"config": forks}}, tags, raise_on_error=True) as result:
        made = [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]
        assert result.success and made[:2] == ["events", "recs/raw_files"] and len(made) == 18
        assert len({event.pid for event in result.get_step_success_events()}) == 18

    repository = runpy.run_path(str(project / "team.py"))["defs"].get_repository_def()
    context = dg.build_schedule_context(instance, datetime.now(UTC), repository_def=repository)
    schedule = repository.get_schedule_def("recs_retrain_shop")
    assert "Nothing has changed" in schedule.evaluate_tick(context).skip_message
    started = instance.add_run(dg.DagsterRun("all", tags=tags))
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "all"), started.run_id)
    assert "is active" in schedule.evaluate_tick(context).skip_message
    assert not any(run(project)["computed"].values())


def test_projects_merge_side_by_side_and_the_names_stay_without_a_prefix(tmp_path):
    merged = dg.Definitions.merge(
        project_definitions(make_shop(tmp_path / "one")),
        project_definitions(make_shop(tmp_path / "two", experiments=True), key_prefix=["eu", "out-let"]),
    )
    dg.Definitions.validate_loadable(merged)
    graph = merged.resolve_asset_graph()
    assert merged.executor is None and {"windowshop", "eu_out_let_windowshop"} <= {job.name for job in merged.jobs}
    assert graph.get(dg.AssetKey("sessions")).parent_keys == {dg.AssetKey("events")}
    assert not graph.external_asset_keys
