"""`windowshop gc`: what nothing needs any more, found and removed while no run is under way."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from windowshop.models.model_folder import is_of_format_1, is_whole
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features import snapshot
from windowshop.pipelines.steps.features.caching import CACHED_STEPS, REFERRERS
from windowshop.pipelines.steps.models.plan import stored_plan
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.refresh import whole_live
from windowshop.pipelines.steps.models.trials import StoredTrial, stored_trials
from windowshop.storage.errors import DataError
from windowshop.storage.images.ledger import Ledger
from windowshop.storage.remote import copies
from windowshop.storage.store.compaction import Compaction
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.history import version_of
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import dataset_lock, run_lock
from windowshop.storage.store.references import FOLDER, References
from windowshop.storage.store.registry import POINTER, Registry

COSTLY_SECONDS = 30 * 60  # more work than this goes only when forced
LEFTOVERS = ".*.tmp", ".spill-*", ".unpacking-*", "*.damaged"


@dataclass
class Plan:
    """Making it changes nothing."""

    shared: Layout
    paths: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by kind
    compactions: list[Compaction] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def totals(self) -> dict[str, tuple[int, float]]:
        """The number and the bytes of each kind."""
        rows = sum(cache.dropped for cache in self.compactions), sum(cache.dropped_bytes for cache in self.compactions)
        totals = {kind: (len(paths), sum(map(_size, paths))) for kind, paths in self.paths.items()} | {"vectors": rows}
        totals["cache files, by merging them"] = sum(cache.parts_to_rewrite for cache in self.compactions), 0
        return {kind: total for kind, total in totals.items() if total[0]}

    def apply(self) -> None:
        """Files go first, since compacting needs room."""
        for paths in self.paths.values():
            for path in paths:
                remove(path)
        for cache in self.compactions:
            cache.apply()
        if self.shared.images.exists():
            Ledger(self.shared.images).rewrite(without={photo.stem for photo in self.paths["photos"]})


@contextmanager
def holding_store(project: Path, configured: Iterable[str]) -> Iterator[list[Layout]]:
    """Hold every lock that a writer may, and yield each data set that the config names or the store holds."""
    shared = Layout(project, "")
    with ExitStack() as locks:
        if shared.store.is_dir():  # a lock would make its folder
            locks.enter_context(run_lock(shared))
        stored = (folder.name for kind in ("datasets", "models") for folder in shared.store.glob(f"{kind}/*/"))
        layouts = [Layout(project, name) for name in sorted({*configured, *stored})]
        wanted = [dataset_lock(layout) for layout in layouts if layout.folder.is_dir()]
        wanted += [Registry(layout.models).lock() for layout in layouts if layout.models.is_dir()]
        for lock in wanted:
            locks.enter_context(lock)
        yield layouts


def make_plan(datasets: dict[str, Dataset], layouts: list[Layout], keep: int, *, force: bool) -> Plan:
    plan = Plan(layouts[0])
    kept = {}
    plan.paths["leftovers of stopped runs"] = list(leftovers(plan.shared.store))
    for layout in layouts:
        kept[layout] = models = set(Registry(layout.models).saved())
        if data := datasets.get(layout.dataset):
            kept[layout] = _kept_models(layout, keep) & models
            plan.paths["model folders"] += sorted(models - kept[layout])
            _plan_trials(plan, data, kept[layout], force=force)
            plan.paths["copies of tables that are no longer fetched"] += _unused_copies(data)
        else:
            plan.notes.append(
                f"'{layout.dataset}' is not in the config, and keeps all that it has. To let that go, delete "
                f"{layout.folder} and {layout.models}."
            )
    _plan_caches(plan, kept, force=force)
    return plan


def prune(data: Dataset) -> None:
    """After each run: remove old models, and the trials and references that only they needed.

    What an earlier release saved, and the shared caches, are left to `gc`.
    """
    with data.registry.lock():
        saved = set(data.registry.saved())
        kept = _kept_models(data.layout, data.run.keep_versions) & saved
        old = [folder for folder in saved - kept if not is_of_format_1(folder)]
        if not old:
            return
        plan = Plan(data.layout)
        _plan_trials(plan, data, saved.difference(old), force=True)
        oldest = min(folder.stat().st_mtime for folder in saved.difference(old))
        trials = [file for files in plan.paths.values() for file in files if file.stat().st_mtime < oldest]
        references = References(data.layout.folder)
        moments = _moments(data.layout, saved.difference(old))
        outdated = [
            one.path for step in REFERRERS for one in {*references.of(step)} - references.in_force(step, moments)
        ]
        for path in *trials, *outdated, *old:  # models last: after a kill, they make the next run go on
            remove(path)


def _kept_models(layout: Layout, keep: int) -> set[Path]:
    """Also those that a failed run trained and never came to publish."""
    registry = Registry(layout.models)
    pointer = layout.models / POINTER
    decided = pointer.stat().st_mtime if pointer.exists() else 0
    undecided = {folder for folder in registry.saved() if folder.stat().st_mtime > decided}
    return registry.kept(keep) | undecided | set(filter(None, [whole_live(registry)]))


def _unused_copies(data: Dataset) -> list[Path]:
    used = data.source.remote_tables
    return sorted(path for path in (data.layout.folder / copies.FOLDER).glob("[!.]*") if path.stem not in used)


def _plan_trials(plan: Plan, data: Dataset, models: set[Path], *, force: bool) -> None:
    """A trial is stale once the sessions have changed. The choices of `tune` and the experiments' results stay."""
    with suppress(DataError):  # the features are not made yet, so nothing can be called stale
        needed = {trial.key for settings in data.models.values() for trial in stored_trials(data, settings)}
        if last := stored_plan(data):  # the figures of a model that is carried on
            needed |= {one.key for own in data.models.values() for one in stored_trials(data, own, last.full.key)}
        needed |= {str(ModelRecord.of(folder).trial) for folder in filter(is_whole, models)}
        since = data.layout.table(snapshot.TABLE).stat().st_mtime
        files = data.layout.folder.glob("trials/[!.]*")
        stale = sorted(file for file in files if file.stem not in needed and file.stat().st_mtime < since)
        seconds = sum(StoredTrial(file).record.train_seconds for file in stale if file.suffix == ".json")
        if seconds > COSTLY_SECONDS and not force:
            plan.notes.append(_spared(f"The trials of '{data.name}' on earlier sessions", seconds))
        else:
            plan.paths["files of stale trials"] += stale


def _plan_caches(plan: Plan, kept: dict[Layout, set[Path]], *, force: bool) -> None:
    wanted: dict[str, set[str]] = defaultdict(set)  # keys, by cache
    unknown = []
    crawling = []
    for layout, models in kept.items():
        if not all(map(References(layout.folder).of, CACHED_STEPS)):
            unknown.append(layout.dataset)
        moments = _moments(layout, models)
        # Experiments keep features of their own in folders further down.
        for references in (References(folder.parent) for folder in layout.folder.glob(f"**/{FOLDER}")):
            crawling += [layout.dataset] * references.crawl_unfinished
            for step in REFERRERS:
                in_force = references.in_force(step, moments)
                plan.paths["outdated cache references"] += [
                    reference.path for reference in references.of(step) if reference not in in_force
                ]
                for reference in in_force:
                    wanted[reference.cache].update(reference.keys)
    if unknown:
        plan.notes.append(f"All vectors and photos stay until a run has said which of them '{unknown[0]}' needs.")
    elif crawling:
        plan.notes.append(f"All photos stay until the crawl of '{crawling[0]}' has finished.")

    for folder in sorted(plan.shared.vectors.glob("*/")):
        cache = Compaction(folder, None if unknown else wanted[folder.name])
        if not force and (cache.dropped_seconds > COSTLY_SECONDS or cache.dropped_untimed > cache.kept):
            seconds = None if cache.dropped_untimed else cache.dropped_seconds
            plan.notes.append(_spared(f"{cache.dropped:,} unneeded vectors in {folder}", seconds))
            cache = Compaction(folder, None)
        plan.compactions.append(cache)
    if not unknown and not crawling:
        photos = set().union(*wanted.values(), *(cache.photos for cache in plan.compactions), *map(_photos, kept))
        plan.paths["photos"] = [photo for photo in plan.shared.images.glob("*/*.jpg") if photo.stem not in photos]


def _moments(layout: Layout, models: set[Path]) -> list[float]:
    """When each model was published, and when it last took in a catalogue. The history counts whole seconds."""
    versions = set(map(version_of, models))
    entries = Registry(layout.models).history().entries
    times = [entry.time for entry in entries if entry.action == "published" and entry.version in versions]
    published = [datetime.fromisoformat(time).timestamp() + 1 for time in times if time]
    return published + [folder.stat().st_mtime for folder in models]


def _photos(layout: Layout) -> list[str]:
    return read_table(path, ["content_hash"])[0].to_pylist() if (path := layout.table("images")).exists() else []


def _spared(what: str, seconds: float | None) -> str:
    took = "an unknown time" if seconds is None else f"{seconds / 3600:.1f} hours"
    return f"{what} took {took} to compute, so they stay. --force removes them."


def leftovers(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if any(map(path.match, LEFTOVERS)):
            yield path
        elif path.is_dir() and not path.is_symlink() and path.name != "dagster":  # its daemon takes none of our locks
            yield from leftovers(path)


def _size(path: Path) -> float:
    """The folders of one model share files by hard links."""
    files = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.st_size / file.st_nlink for file in files)


def remove(path: Path) -> None:
    if path.is_dir():
        # Renamed first, so that a kill leaves no half of a model under its name.
        shutil.rmtree(path.rename(path.with_name(f".{uuid.uuid4().hex}.tmp")))
    else:
        path.unlink()
