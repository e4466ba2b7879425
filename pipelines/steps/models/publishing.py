"""Changing which model is served: by the gate's verdict, or by hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from windowshop.models.errors import ModelError
from windowshop.models.saved_model import is_whole
from windowshop.pipelines.config.dataset import Dataset, load_dataset
from windowshop.pipelines.steps.models.gate import POPULARITY, Incumbent, Verdict, judge
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.refresh import opened, refresh_served, refreshed
from windowshop.pipelines.steps.models.training import Trained, compare
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Action, History, Registry, version_of


def decide(data: Dataset) -> None:
    """Publish the best model on validation if the gate lets it through. Each one is judged once."""
    registry = data.registry
    best = compare(data)[0]
    while True:
        refresh_served(data)
        history = registry.history()
        verdict = None if is_settled(registry, best.folder) else _verdict(data, registry, best)
        with registry.lock():
            if registry.history() != history:  # a rollback came in between
                continue
            if verdict is not None:
                action: Action = "published" if verdict.passed else "held" if history.pinned else "turned away"
                registry.note(action, best.folder, verdict.reason, verdict.comparisons)
            registry.retire_all_but(data.models)
            return


def is_settled(registry: Registry, best: Path) -> bool:
    """Whether there is a model to serve, and nothing left to decide about the `best` one."""
    history = registry.history()
    published = registry.published()
    if published is None or history.decision is None or not is_whole(published):
        return False
    return history.decision.version == version_of(best) and (history.decision.action != "held" or history.pinned)


def roll_back(layout: Layout, wanted: str | None) -> str:
    """Serve the `wanted` version, or the one before the published one, until publishing is resumed."""
    with _changing(layout) as registry:
        version = _named(registry, wanted) if wanted else _previous(registry)
        folder, caveat = _servable(layout, registry, version)
        registry.note("rolled back", folder, "It stays until `windowshop publish`." + caveat)
    return f"Rolled back to {version}. It stays until `windowshop publish`.{caveat}"


def publish_by_hand(layout: Layout) -> str:
    """Serve the model that the last run put forward, whatever became of it, and let runs publish again."""
    with _changing(layout) as registry:
        history = registry.history()
        version = (history.decision or history.entries[-1]).version
        if version == version_of(registry.current()) and not history.pinned:
            return f"{version} is published already."
        folder, caveat = _servable(layout, registry, version)
        registry.note("published", folder, "That was asked for." + caveat)
    return f"Published {version}.{caveat}"


def resume(layout: Layout) -> str:
    with _changing(layout) as registry:
        if not registry.history().pinned:
            return "There is no rollback to end."
        registry.note("resumed", published := registry.current(), "A new model may take its place again.")
    return f"{version_of(published)} stays until a new model passes the gate."


@contextmanager
def _changing(layout: Layout) -> Iterator[Registry]:
    registry = Registry(layout.models)
    registry.current()  # refuses where nothing has been published
    with registry.lock():
        yield registry


def _verdict(data: Dataset, registry: Registry, best: Trained) -> Verdict:
    history = registry.history()
    published = registry.published()
    if published is None or (model := opened(published)) is None:
        return judge(data, best, None)
    if history.pinned:
        return Verdict(False, f"A rollback keeps {version_of(published)} in place.", [])
    if version_of(published) == version_of(best.folder):  # as when a change to the config was taken back
        return Verdict(True, "It is the best on validation again, and was being served.", [])
    clearly = _beat_popularity_clearly(history, version_of(published))
    incumbent = Incumbent(published, model.recommender.settings, ModelRecord.of(published), clearly)
    del model
    return judge(data, best, incumbent)


def _beat_popularity_clearly(history: History, version: str) -> bool:
    comparisons = (found for entry in history.entries if entry.version == version for found in entry.comparisons)
    return any(found.low > 0 for found in comparisons if found.rival == POPULARITY)


def _previous(registry: Registry) -> str:
    for version in reversed(registry.history().trail[:-1]):
        if registry.folders(version):
            return version
    raise DataError(f"'{registry.folder.name}' has no earlier published version on disk to go back to.")


def _named(registry: Registry, wanted: str) -> str:
    """From `MODEL/KEY`, the start of a key, or a folder."""
    model = Path(wanted).parent.name
    key = Path(wanted).name.partition("-")[0]
    versions = sorted(set(map(version_of, registry.saved())))
    found = [one for one in versions if Path(one).name.startswith(key) and model in ("", Path(one).parent.name)]
    if len(found) != 1:
        raise DataError(
            f"'{wanted}' names {'several versions' if found else 'no version on disk'}. `windowshop status` lists them."
        )
    return found[0]


def _servable(layout: Layout, registry: Registry, version: str) -> tuple[Path, str]:
    """The version with the present catalogue. A broken config or a run under way does not keep it from being served."""
    folder = next((folder for folder in registry.folders(version) if opened(folder)), None)
    if folder is None:
        raise DataError(f"{version} is damaged or gone. `windowshop status` lists the other versions.")
    try:
        return refreshed(load_dataset(layout.project, layout.dataset), folder) or folder, ""
    except (DataError, ModelError) as error:
        return folder, f" It gets the present catalogue only with the next run: {error}"
