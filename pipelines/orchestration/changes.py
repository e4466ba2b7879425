"""What has changed since a data set's last whole run, by the inputs that its steps declare."""

from typing import get_args

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.graph import steps_of
from windowshop.pipelines.steps.step import Fingerprint, InputKind
from windowshop.storage.store.disk import DamagedError, read_json, write_json

Fingerprints = dict[str, Fingerprint]  # by step


def fingerprints(data: Dataset) -> Fingerprints:
    return {step.name: step.fingerprint(data) for step in steps_of(data)}


def record_whole_run(data: Dataset, started_from: Fingerprints) -> None:
    write_json({"steps": started_from}, data.layout.metadata("last_run"))


def changes(data: Dataset, now: Fingerprints) -> list[InputKind] | None:
    """The kinds of input that differ from the last whole run's. None if there has been no such run."""
    if not (path := data.layout.metadata("last_run")).exists():
        return None
    try:
        then: Fingerprints = read_json(path)["steps"]
    except DamagedError:
        return list(get_args(InputKind))
    changed = {
        kind for step in then.keys() & now.keys() for kind, old in then[step].items() if now[step].get(kind) != old
    }
    if not changed and any(then.get(step, {}).keys() != fingerprint.keys() for step, fingerprint in now.items()):
        changed = {"code"}  # an upgrade has added a step or an input; a new model would show in `evaluation`
    return [kind for kind in get_args(InputKind) if kind in changed]
