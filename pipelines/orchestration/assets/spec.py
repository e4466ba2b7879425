"""An asset as this package describes it, and its translation for Dagster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg

from windowshop.models.errors import ModelError
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.liveness import POOL
from windowshop.pipelines.orchestration.run_lock import run_lock_resource, step_log
from windowshop.pipelines.steps.checks import Check
from windowshop.pipelines.steps.step import Step
from windowshop.storage.errors import DataError

COMPUTED = "computed in this run"


@dataclass(frozen=True)
class Made:
    version: str  # Dagster's own would ignore the config, and change when the data did not
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Asset:
    step: Step
    make: Callable[[Dataset], Made]  # its docstring describes the asset
    kind: str
    checks: Sequence[Check] = ()
    uses_gpu: bool = True

    def define(self, project: Path, partitions: dg.StaticPartitionsDefinition) -> dg.AssetsDefinition:
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # checks by partition
            specs = [
                dg.AssetCheckSpec(
                    check.name,
                    asset=self.step.name,
                    description=check.description,
                    blocking=check.blocking,
                    partitions_def=partitions,
                )
                for check in self.checks
            ]

        @dg.asset(
            name=self.step.name,
            description=self.make.__doc__,
            group_name="windowshop",  # with several groups, the UI opens with all of them folded
            kinds={self.kind},
            deps=self.step.after,
            code_version=str(self.step.code_version),
            partitions_def=partitions,
            check_specs=specs,
            output_required=False,
            pool=POOL if self.uses_gpu else None,
            required_resource_keys={"run_lock"},
        )
        def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
            with plain_failures(), context.resources.run_lock.step(self.step, context.partition_key) as data:
                made = self.make(data)
                results = [_result(check, data) for check in self.checks]
            context.add_asset_metadata(made.metadata)  # the result's own would be stored in a second event too
            yield dg.MaterializeResult(data_version=dg.DataVersion(made.version), check_results=results)

        return dg.with_resources([asset], {"run_lock": run_lock_resource(project)})[0]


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
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(check_name=check.name, passed=passed, description=finding, severity=severity)
