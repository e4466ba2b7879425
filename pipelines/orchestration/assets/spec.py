"""An asset as this package describes it, and its translation for Dagster."""

import logging
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from windowshop.models.errors import ModelError
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.views import as_text, rounded
from windowshop.pipelines.orchestration.liveness import POOL
from windowshop.pipelines.orchestration.outline import Deployment
from windowshop.pipelines.orchestration.run_lock import Run, progress_in_ui, run_lock_resource, step_log
from windowshop.pipelines.orchestration.staleness import Records
from windowshop.pipelines.steps.checks import Check
from windowshop.pipelines.steps.graph import RAW_FILES
from windowshop.pipelines.steps.step import Step
from windowshop.storage.errors import DataError

log = logging.getLogger(__name__)

COMPUTED = "computed in this run"
FINDING = "finding"  # of a check that failed, as plain text
UP_TO_DATE = "up_to_date"  # the check that the sensor fails for a stale asset
FRESH = "Nothing that it is made from has changed."


@dataclass(frozen=True)
class Made:
    version: str  # Dagster's own would ignore the config, and change when the data did not
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Asset:
    step: Step
    make: Callable[[Dataset], Made]
    kind: str
    checks: Sequence[Check] = ()
    uses_gpu: bool = True
    description: str | None = None  # by default the docstring of `make`
    # Those that it needs and that the config has gained since the definitions were loaded.
    unloaded: Callable[[Dataset], Sequence["Asset"]] = lambda data: ()

    def define(
        self, deployment: Deployment, group: str, partitions: dg.StaticPartitionsDefinition
    ) -> dg.AssetsDefinition:
        key = deployment.key(self.step.name)
        checks = [(check.name, check.description, check.blocking) for check in self.checks]
        if deployment.watched:
            checks.append(
                (UP_TO_DATE, "Fails once the files, photos, config or code of the asset have changed.", False)
            )
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # checks by partition
            specs = [
                dg.AssetCheckSpec(name, asset=key, description=about, blocking=blocking, partitions_def=partitions)
                for name, about, blocking in checks
            ]
        resources = {} if deployment.embedded else {"run_lock": run_lock_resource(deployment.project)}

        @dg.asset(
            key=key,
            description=self.description or self.make.__doc__,
            group_name=deployment.name(group),
            kinds={self.kind},
            deps=[deployment.key(name) for name in self.step.after] or deployment.upstream,
            code_version=str(self.step.code_version),
            partitions_def=partitions,
            check_specs=specs,
            output_required=False,
            pool=POOL if self.uses_gpu else None,
            required_resource_keys=set(resources),
        )
        def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
            run: Run = context.resources.run_lock if resources else Run(deployment.project)
            selected = context.job_def.asset_layer.executable_asset_keys
            in_run = {one.path[-1] for one in selected if one == deployment.key(one.path[-1])}
            progress = nullcontext() if resources else progress_in_ui(context.log)
            with plain_failures(), progress, run.step(context.partition_key) as data:
                for other in self.unloaded(data):
                    log.warning(f"{other.step.name} is new in the config. Choose Reload definitions to see its asset.")
                    other._materialise(data, in_run)
                    in_run.add(other.step.name)
                made = self._materialise(data, in_run)
                results = [_result(check, data) for check in self.checks]
            findings = {f"warning ({one.check_name})": one.metadata[FINDING] for one in results if not one.passed}
            if deployment.watched:
                results.append(dg.AssetCheckResult(check_name=UP_TO_DATE, passed=True, description=FRESH))
            # The result's own metadata would be stored in a second event too.
            context.add_asset_metadata(findings | rounded(made.metadata))
            yield dg.MaterializeResult(data_version=dg.DataVersion(made.version), check_results=results)

        return dg.with_resources([asset], resources)[0] if resources else asset

    def _materialise(self, data: Dataset, in_run: Collection[str]) -> Made:
        step_log.info(self.step.name)
        records = Records.of(data)
        records.require_ready(data, self.step, in_run)
        if self.step is RAW_FILES:  # fetching tells a remote table's version, so the fingerprint need not ask again
            data.source.fetch_once(data.layout)
        inputs = self.step.fingerprint(data)  # before they are read, so that a change meanwhile counts as one
        made = self.make(data)
        records.add(data, self.step, inputs, made.version)
        return made


@contextmanager
def plain_failures() -> Iterator[None]:
    """An expected error fails the step with its message, and without a traceback."""
    try:
        yield
    except (DataError, ModelError) as error:
        error.__cause__ = error.__context__ = None  # Dagster records even a suppressed one, which may hold a secret
        raise dg.Failure(str(error), allow_retries=False) from None


def _result(check: Check, data: Dataset) -> dg.AssetCheckResult:
    passed, finding = check.run(data)
    if not (passed or check.blocking):
        step_log.warning(f"warning: {finding}")
    # Dagster colours the graph for an error only. Whether a check stops the run is another matter.
    is_error = check.blocking or (not passed and check.is_serious(data))
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=passed,
        description=as_text(finding),
        metadata={} if passed else {FINDING: finding},
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
    )
