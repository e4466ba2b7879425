"""Changing what is live by hand: `rollback` and `publish`. They need no working config, and wait for no training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from windowshop.models.model_folder import is_whole
from windowshop.storage.errors import DataError
from windowshop.storage.store.history import History, catalogue_of, version_of
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry

STAYS = "It stays until `windowshop publish`."


def roll_back(layout: Layout, wanted: str | None) -> str:
    """Serve the `wanted` version or what was live before, with the catalogue that it had, and keep it."""
    with _changing(layout) as registry:
        folder = _named(registry, wanted) if wanted else _previous(registry)
        said = f"{_never_accepted(registry.history(), version_of(folder))} {STAYS}".lstrip()
        registry.note("rolled back", folder, said)
    return f"Rolled back to {version_of(folder)}, with the catalogue that it had. {said}"


def publish_by_hand(layout: Layout) -> str:
    """Serve the model and the catalogue that the last run put forward, without the gate, and end a rollback."""
    with _changing(layout) as registry:
        history = registry.history()
        version = (history.decision or history.entries[-1]).version
        # A model's current folder has the newest catalogue, whatever the gate said of that.
        current = [folder for folder in registry.currents().values() if version_of(folder) == version]
        folder = _whole(version, current + registry.folders(version))
        if folder == registry.published() and not history.pinned:
            return f"{version} is published already."
        registry.note("published", folder, "That was asked for.", before=history.live_before(catalogue_of(folder)))
    return f"Published {version}, with the last run's catalogue. `windowshop rollback` undoes that."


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


def _previous(registry: Registry) -> Path:
    if folder := next(filter(is_whole, (registry.folder / name for name in registry.history().earlier)), None):
        return folder
    raise DataError(f"'{registry.folder.name}' has no earlier published version on disk to go back to.")


def _named(registry: Registry, wanted: str) -> Path:
    """From `MODEL/KEY`, the start of a key, or a folder."""
    model = Path(wanted).parent.name
    key = Path(wanted).name.partition("-")[0]
    versions = sorted(set(map(version_of, registry.saved())))
    found = [one for one in versions if Path(one).name.startswith(key) and model in ("", Path(one).parent.name)]
    if len(found) != 1:
        raise DataError(
            f"'{wanted}' names {'several versions' if found else 'no version on disk'}. `windowshop status` lists them."
        )
    folders = registry.folders(found[0])
    served = {registry.folder / entry.folder for entry in registry.history().served if entry.version == found[0]}
    accepted = [folder for folder in folders if folder in served or not served]  # not one with a held catalogue
    return _whole(found[0], [folder for folder in folders if folder.name == Path(wanted).name] or accepted)


def _never_accepted(history: History, version: str) -> str:
    """A warning, or nothing for a version that was published."""
    if history.was_turned_away(version):
        *_, refusal = (one for one in history.entries if (one.version, one.action) == (version, "turned away"))
        return f"The gate had turned this version away. {refusal.reason}"
    was_published = any((one.version, one.action) == (version, "published") for one in history.entries)
    return "" if was_published else "This version has never passed the gate."


def _whole(version: str, folders: list[Path]) -> Path:
    if folder := next(filter(is_whole, folders), None):
        return folder
    raise DataError(f"{version} is damaged or gone. `windowshop status` lists the other versions.")
