"""Which weights an encoder's name stands for. This needs no torch, so a run with a full cache never imports it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from windowshop.models.data.sessions import Floats
from windowshop.models.errors import ModelError
from windowshop.models.oom import needing_memory

GOOGLENET = "googlenet"


@dataclass(frozen=True)
class Weights:
    name: str  # as the user wrote it
    identity: str  # changes whenever the weights do, and not when a folder is moved
    location: str  # a hub name or a path
    revision: str | None = None  # the commit on the hub

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Turn whatever a library raises while it fetches or reads these weights into one message."""
        try:
            with needing_memory(f"Loading the encoder '{self.name}'"):
                yield
        except ModelError:
            raise
        except Exception as error:
            from huggingface_hub.errors import GatedRepoError

            if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
                raise ModelError(
                    f"The encoder '{self.name}' is gated. Accept its terms on its Hugging Face page, and then log in "
                    "with `hf auth login` or set HF_TOKEN; or choose other `features`."
                ) from error
            local = "googlenet-1378be20.pth from torchvision" if self.name == GOOGLENET else "the model"
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise ModelError(
                f"The encoder '{self.name}' could not be loaded ({cause}). Check its name and the network; or copy "
                f"{local} into a folder and name that folder under `features`; or choose other `features`."
            ) from error

    def require_finite(self, output: Floats) -> None:
        """Refuse NaN and infinity, which would stay in the cache after the weights are repaired."""
        if not np.isfinite(output).all():
            raise ModelError(
                f"The encoder '{self.name}' gave values that are not finite. Its weights are damaged, or it overflows "
                "in half precision: fetch it again, set WINDOWSHOP_PRECISION=float32, or name another under `features`."
            )


def weight_files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [f for f in found if f.is_file() and not any(part.startswith(".") for part in f.relative_to(path).parts)]


def content_hash(path: Path) -> str:
    total = hashlib.sha256()
    for file in weight_files(path):
        with file.open("rb") as content:
            total.update(hashlib.file_digest(content, "sha256").digest())
    return total.hexdigest()


def is_distilled(name: str, project_dir: Path) -> bool:
    """Whether a diffusion model is made for one unguided step, as the Turbo models are.

    A folder may have any name, so its scheduler tells: one step needs Euler's method to start from pure noise.
    """
    if "turbo" in name.lower():
        return True
    try:
        scheduler = json.loads((_local_path(name, project_dir) / "scheduler/scheduler_config.json").read_bytes())
    except (OSError, ValueError):  # a name on the hub, or a folder that loading will refuse
        return False
    return (
        str(scheduler.get("_class_name")).startswith("Euler")
        and scheduler.get("timestep_spacing") == "trailing"
        and scheduler.get("prediction_type") != "v_prediction"  # such models start there too, and take many steps
    )


def _local_path(name: str, project_dir: Path) -> Path:
    return project_dir / Path(name).expanduser()


def locate(
    name: str, project_dir: Path, index_file: str = "config.json", identify: Callable[[Path], str] = content_hash
) -> Weights:
    """Resolve a path below the project directory, "googlenet", or a hub name with an optional `@revision`."""
    path = _local_path(name, project_dir)
    if path.exists():
        return Weights(name, identify(path), str(path))
    if name == GOOGLENET:
        return Weights(name, "torchvision/googlenet@IMAGENET1K_V1", name)
    if name.startswith((".", "~")) or Path(name).is_absolute():
        raise ModelError(f"The encoder folder {path} does not exist. Correct it under `features`.")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, wanted = name.partition("@")
    with Weights(name, name, repository).loading():
        # The revision on disk wins, so that an upload to the hub does not silently invalidate the vector cache.
        cached = try_to_load_from_cache(repository, index_file, revision=wanted or None)
        index = cached if isinstance(cached, str) else hf_hub_download(repository, index_file, revision=wanted or None)
    revision = Path(index).parent.name
    return Weights(name, f"{repository}@{revision}", repository, revision)
