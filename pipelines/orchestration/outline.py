"""What the definitions are built from: the little of the config that needs a reload, and where they are deployed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import dagster as dg

# Not exported, but it is how Dagster's own integrations hand their state to a run.
from dagster._core.definitions.definitions_load_context import (  # noqa: TID251
    DefinitionsLoadContext,
    DefinitionsLoadType,
)
from pydantic import BaseModel

from windowshop.models.settings.descriptions import describe
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.config.schedule import ScheduleSettings

Upstream = dg.AssetDep | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | str


class Outline(BaseModel):
    datasets: dict[str, ScheduleSettings]
    models: dict[str, str]  # with their descriptions
    experiments: bool

    @classmethod
    def read(cls, project: Path) -> Self:
        datasets = load_config(project)
        return cls(
            datasets={name: data.when for name, data in datasets.items()},
            models={name: describe(name, one) for data in datasets.values() for name, one in data.models.items()},
            experiments=any(data.run.experiments for data in datasets.values()),
        )

    @classmethod
    def as_launched(cls, project: Path) -> Self:
        """A run's process builds the definitions anew, and must get the assets that the UI has launched."""
        context = DefinitionsLoadContext.get()
        key = f"windowshop:{project}"
        if context.load_type is DefinitionsLoadType.RECONSTRUCTION and key in context.reconstruction_metadata:
            return cls.model_validate_json(context.reconstruction_metadata[key])
        outline = cls.read(project)
        context.add_to_pending_reconstruction_metadata(key, outline.model_dump_json(exclude_none=True))
        return outline


@dataclass(frozen=True)
class Deployment:
    project: Path
    # Among a team's own definitions. The executor, the pools' limits and the history are then theirs.
    embedded: bool = False
    key_prefix: tuple[str, ...] = ()
    upstream: Sequence[Upstream] = ()
    # Whether a sensor will judge these definitions' assets. `windowshop run` has none, and saves the checks' time.
    watched: bool = True

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, *path])

    def name(self, plain: str) -> str:
        """Of a job, a schedule, a sensor or a group."""
        return "_".join([*self.key_prefix, plain]).replace("-", "_")
