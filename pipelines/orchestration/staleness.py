"""Which assets are behind their inputs. Dagster sees neither the files nor the config, so each step leaves a record."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.changes import Fingerprints, record_whole_run
from windowshop.pipelines.steps.graph import steps_of
from windowshop.pipelines.steps.step import Fingerprint, InputKind, Step
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest, replacing

_CHANGES: dict[InputKind, str] = {
    "files": "The source files have changed",
    "photos": "The photos have changed",
    "forgotten": "A customer has been forgotten",
    "config": "The config has changed",
    "code": "The code has changed",
    "pca": "The PCA has been reset",
}


class _Record(BaseModel):
    inputs: Fingerprint
    upstream: str  # a hash of the records of the steps before it, and so of all their ancestors'
    version: str


@dataclass(frozen=True)
class Stale:
    cause: str
    origin: str  # the step where it arose, which may be an earlier one

    @property
    def advice(self) -> str:
        return f"{self.cause}. Materialise {self.origin} and the assets after it, or choose Materialize all."


class Records(BaseModel):
    """What each step of a data set was last made from. Hold the data set's lock to add one."""

    steps: dict[str, _Record] = {}

    @classmethod
    def of(cls, data: Dataset) -> "Records":
        with suppress(FileNotFoundError, ValidationError):  # the next run writes them anew
            return cls.model_validate_json(data.layout.metadata("made").read_bytes())
        return cls()

    def add(self, data: Dataset, step: Step, inputs: Fingerprint, version: str) -> None:
        record = _Record(inputs=inputs, upstream=self._upstream(data, step), version=version)
        if self.steps.get(step.name) != record:
            self.steps[step.name] = record
            with replacing(data.layout.metadata("made"), durable=False) as temporary:
                temporary.write_text(self.model_dump_json(), encoding="utf-8")
        steps = steps_of(data)
        if not any(step.name in other.after for other in steps) and not self.stale(data, {}):
            record_whole_run(data, {one.name: self.steps[one.name].inputs for one in steps})

    def stale(self, data: Dataset, now: Fingerprints) -> dict[str, Stale]:
        """In the steps' order. The inputs of a step that `now` lacks count as unchanged."""
        found: dict[str, Stale] = {}
        for step in steps_of(data):
            if earlier := [found[name] for name in step.after if name in found]:
                found[step.name] = earlier[0]
            elif cause := self._cause(data, step, now):
                found[step.name] = Stale(cause, step.name)
        return found

    def require_ready(self, data: Dataset, step: Step, in_run: Collection[str]) -> None:
        """Refuse to build on a stale asset. Files may change during a run, so its own assets are not compared."""
        before = _before(data, step)
        outside = _with_ancestors(data, [name for name in before if name not in in_run])
        stale = self.stale(data, {one.name: one.fingerprint(data) for one in outside})
        if behind := [one.name for one in _with_ancestors(data, before) if one.name in stale]:
            raise DataError(
                f"{stale[behind[0]].cause}, so {step.name} would be out of date. Materialise it together with "
                f"{', '.join(behind)}, or choose Materialize all."
            )

    def _cause(self, data: Dataset, step: Step, now: Fingerprints) -> str | None:
        if not (record := self.steps.get(step.name)):
            return f"There is no record that {step.name} was made"
        for kind, present in now.get(step.name, {}).items():
            if record.inputs.get(kind) != present:
                return f"{_CHANGES[kind]} since {step.name} was made"
        if record.upstream != self._upstream(data, step):
            return f"An earlier asset has changed since {step.name} was made"
        return None

    def _upstream(self, data: Dataset, step: Step) -> str:
        return digest([self.steps[name].model_dump() for name in _before(data, step) if name in self.steps])


def _before(data: Dataset, step: Step) -> tuple[str, ...]:
    """By the data set's own config. The assets are those of all data sets, as they were loaded."""
    return next((one.after for one in steps_of(data) if one.name == step.name), ())


def _with_ancestors(data: Dataset, names: Iterable[str]) -> list[Step]:
    steps = steps_of(data)
    wanted = set(names)
    for step in reversed(steps):
        if step.name in wanted:
            wanted.update(step.after)
    return [step for step in steps if step.name in wanted]
