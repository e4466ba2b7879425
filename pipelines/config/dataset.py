"""`windowshop.toml`, checked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from windowshop.models.recommenders import plugin_settings
from windowshop.models.rules import Rules
from windowshop.models.settings import DEFAULT_MODELS, SETTINGS, ModelSettings
from windowshop.pipelines.config.exports import ExportSettings
from windowshop.pipelines.config.features import PRESETS, Features
from windowshop.pipelines.config.misplaced import where_it_belongs
from windowshop.pipelines.config.project import CONFIG_NAME, allow_plugins, chosen, dataset_tables, read_toml
from windowshop.pipelines.config.ray_settings import RayAddress
from windowshop.pipelines.config.schedule import ScheduleSettings
from windowshop.storage.errors import DataError
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.remote.model_bucket import bucket_url
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.settings import Settings
from windowshop.storage.sources import source_kinds
from windowshop.storage.sources.base import Source
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry


class RunSettings(Settings):
    """The keys of a data set's table that say what is done with its sessions."""

    features: Features = Features.model_validate("light")
    crawl: CrawlSettings = CrawlSettings()
    ray_address: RayAddress | None = Field(default=None, exclude=True)  # it changes no result, so no hash holds it
    models: tuple[str, ...] = Field(default=DEFAULT_MODELS, min_length=1)
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by model
    plugins: dict[str, str] = Field(default_factory=dict)  # the user's own models: a name, and module:Class
    objective: Literal["next", "purchases", "revenue"] = "next"  # what is optimised, and gated on
    seed: int = Field(default=0, ge=0)
    seeds: int = Field(default=1, ge=1, le=100)  # how many seeds, from `seed` up, comparisons average
    report_products: int = Field(default=500, ge=1, le=20_000)  # whose lists the report holds
    hide_items: float = Field(default=0, ge=0, lt=1)  # the share of items that evaluated models never train on
    max_unmatched: float = Field(default=0.5, ge=0, le=1)  # the share of events whose product the catalogue may lack
    carry_on_days: int = Field(default=14, ge=0)  # of new events, between two trainings from nothing
    keep_versions: int = Field(default=10, ge=2)  # how many published versions a run leaves in the store
    publish_to: Annotated[str, BeforeValidator(bucket_url)] | None = None  # a bucket that gets the live model
    rules: Rules = Rules()  # for every answer; they are saved with the model
    exports: ExportSettings = ExportSettings()
    experiments: bool = False  # does the UI show the papers' experiments?

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)


@dataclass(frozen=True)
class Dataset:
    layout: Layout
    source: Source
    split: SplitSettings
    run: RunSettings
    models: dict[str, ModelSettings]
    when: ScheduleSettings
    kinds: dict[str, type[ModelSettings]]  # of every model that it may name, its plug-ins included

    @property
    def name(self) -> str:
        return self.layout.dataset

    @property
    def registry(self) -> Registry:
        return Registry(self.layout.models)

    @cached_property
    def features(self) -> Features:
        """The configured encoders, or none if no configured model would read their vectors."""
        needed = any(settings.reads_content for settings in self.models.values())
        return self.run.features if needed else self.run.features.model_copy(update=PRESETS["none"])

    @property
    def diffusion_options(self) -> dict[str, Any]:
        return self.features.diffusion_options(self.layout.project)

    def with_run(self, **changes: Any) -> Self:
        return replace(self, run=self.run.model_copy(update=changes))


def load_config(project: Path) -> dict[str, Dataset]:
    return parse_config(read_toml(project), project)


def load_dataset(project: Path, name: str) -> Dataset:
    datasets = load_config(project)
    return datasets[chosen(datasets, [name])[0]]


def parse_config(content: dict[str, Any], project: Path) -> dict[str, Dataset]:
    if unknown := sorted(set(content) - {"datasets"}):
        raise DataError(f"{CONFIG_NAME}: unknown key `{unknown[0]}`. Every key belongs in a [datasets.NAME] table.")
    return {name: _dataset(Layout(project, name), table) for name, table in dataset_tables(content).items()}


def check_dataset_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise DataError(
            f"{CONFIG_NAME}: [datasets.{name}] becomes a folder's name, so use letters, digits, _ and - only."
        )


def _dataset(layout: Layout, table: dict[str, Any]) -> Dataset:
    place = f"datasets.{layout.dataset}"
    check_dataset_name(layout.dataset)
    if (kind := source_kinds().get(str(table.get("source")))) is None:
        raise DataError(f"{CONFIG_NAME}: `{place}.source` must be one of {', '.join(source_kinds())}.")
    parts = kind, SplitSettings, RunSettings, ScheduleSettings
    home = partial(where_it_belongs, dataset=place, parts=parts)
    keys = [key for part in parts for key in part.model_fields]
    if unknown := [key for key in table if key not in keys]:
        advice = home(unknown[0]) or f"The keys here are: {', '.join(keys)}"
        raise DataError(f"{CONFIG_NAME}: unknown key `{place}.{unknown[0]}`. {advice}.")

    def part(settings: type[BaseModel]) -> Any:
        return _validated(settings, {key: table[key] for key in table if key in settings.model_fields}, place, home)

    run: RunSettings = part(RunSettings)
    if unfit := [name for name in run.plugins if name in SETTINGS or not re.fullmatch(r"[a-z][a-z0-9_]*", name)]:
        raise DataError(f"{CONFIG_NAME}: `{place}.plugins.{unfit[0]}` needs a name of its own, in a-z, 0-9 and _.")
    if unfit := [name for name, path in run.plugins.items() if not re.fullmatch(r"[\w.]+:[\w.]+", path)]:
        raise DataError(f'{CONFIG_NAME}: write `{place}.plugins.{unfit[0]}` as "module:Class", without ".py".')
    allow_plugins(layout.project)
    kinds = SETTINGS | {name: plugin_settings(path) for name, path in run.plugins.items()}
    for key, names in ("models", run.models), ("settings", run.settings):
        if unknown := [name for name in names if name not in kinds]:
            raise DataError(f"{CONFIG_NAME}: `{place}.{key}` has {unknown[0]}. The models are {', '.join(kinds)}.")
    settings = {
        name: _validated(kinds[name], run.settings.get(name, {}), f"{place}.settings.{name}", home)
        for name in (*run.models, *run.settings)
    }
    split: SplitSettings = part(SplitSettings)
    if split.protocol != "default":
        table = kind.as_logged() | table
    source: Source = part(kind)
    table = {"schedule_timezone": source.timezone} | table
    listed = {name: settings[name] for name in run.models}
    return Dataset(layout, source, split, run, listed, part(ScheduleSettings), kinds)


def _validated(settings: type[BaseModel], given: dict[str, Any], place: str, home: Callable[[str], str | None]) -> Any:
    try:
        return settings.model_validate(given)
    except ValidationError as error:
        plain = {"extra_forbidden": "unknown key", "missing": "this key is required"}
        faults = []
        for fault in error.errors():
            path = [place, *map(str, fault["loc"])]
            words = plain.get(fault["type"], fault["msg"].removeprefix("Value error, "))
            # A model has a `schedule` of its own, and under `settings` itself any name counts as a model's.
            key = path[-1] if fault["loc"] else words.split()[0]
            is_timing = settings is not ScheduleSettings and key in ScheduleSettings.model_fields
            advice = home(key) if is_timing or fault["type"] == "extra_forbidden" else None
            faults.append(f"`{'.'.join(path)}`: {words}" + (f". {advice}" if advice else ""))
        raise DataError(f"{CONFIG_NAME}: {'; '.join(faults)}.") from error
