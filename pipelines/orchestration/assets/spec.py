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
from windowshop.pipelines.orchestration.run_lock import Turn, step_log, turn_resource
from windowshop.pipelines.steps.checks import Check
from windowshop.storage.errors import DataError
from windowshop.storage.store.locks import dataset_lock

COMPUTED = "computed in this run"


@dataclass(frozen=True)
class Made:
    version: str  # Dagster's own would ignore the config, and change when the data did not
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Asset:
    name: str
    make: Callable[[Dataset], Made]  # its docstring describes the asset
    kind: str
    after: Sequence[str] = ()
    checks: Sequence[Check] = ()

    @property
    def uses_gpu(self) -> bool:
        """Encoders, painting, and whatever trains or scores a model."""
        return self.kind not in ("file", "duckdb", "parquet", "numpy") and self.name != "images"

    def define(self, home: Path, partitions: dg.StaticPartitionsDefinition) -> dg.AssetsDefinition:
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # checks by partition
            specs = [
                dg.AssetCheckSpec(
                    check.name,
                    asset=self.name,
                    description=check.description,
                    blocking=check.blocking,
                    partitions_def=partitions,
                )
                for check in self.checks
            ]

        @dg.asset(
            name=self.name,
            description=self.make.__doc__,
            group_name="windowshop",  # with several groups, the UI opens with all of them folded
            kinds={self.kind},
            deps=self.after,
            partitions_def=partitions,
            check_specs=specs,
            output_required=False,
            pool=POOL if self.uses_gpu else None,
            required_resource_keys={"turn"},
        )
        def asset(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
            with plain_failures():
                made, results = self._materialise(context.resources.turn, context.partition_key)
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(made.version), metadata=made.metadata, check_results=results
            )

        return dg.with_resources([asset], {"turn": turn_resource(home)})[0]

    def _materialise(self, turn: Turn, name: str) -> tuple[Made, list[dg.AssetCheckResult]]:
        data = turn.dataset(name)
        with dataset_lock(data.layout):
            step_log.info(self.name)
            turn.before(data, self.name)
            made, results = self.make(data), [_result(check, data) for check in self.checks]
            if all(result.passed or result.severity == dg.AssetCheckSeverity.WARN for result in results):
                turn.after(data, self.name, self.after)
        for result in results:
            if not result.passed and result.severity == dg.AssetCheckSeverity.WARN:
                step_log.warning(f"warning: {result.description}")
        return made, results


@contextmanager
def plain_failures() -> Iterator[None]:
    """An expected error fails the step with its message, and without a traceback."""
    try:
        yield
    except (DataError, ModelError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None


def _result(check: Check, data: Dataset) -> dg.AssetCheckResult:
    passed, finding = check.run(data)
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(check_name=check.name, passed=passed, description=finding, severity=severity)
