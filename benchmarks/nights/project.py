"""Windowshop as its user sees it: a folder, the command line, and `load`."""

import json
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import tomlkit
from click.testing import CliRunner

from nights.export import Export
from windowshop.models import load
from windowshop.pipelines.cli import main

K = 20
Answers = list[list[str]]
SMALL_BLEND = {
    "width": 32,
    "negatives": 0,
    "max_epochs": 3,
    "batch_size": 256,
    "max_length": 8,
    "shortlist": 40,
    "ranker_width": 32,
    "ranker_examples": 3000,
}


@dataclass(frozen=True)
class Run:
    status: int
    action: str  # the decision's; or "unchanged" if there was no new one, "failed" with a message, or "crashed"
    reason: str


@dataclass
class Project:
    folder: Path
    versions: set[str] = field(default_factory=set)  # all that were ever published
    model_folder: Path = Path()  # the published one, within `folder`

    @classmethod
    def create(cls, folder: Path, models: list[str], features: str, *, photos: bool, small_blend: bool) -> "Project":
        items = {"item": "sku", "text": "title", "category": "category", "price": "price", "in_stock": "stock"}
        if photos:
            items |= {"image": "photo", "image_folder": "photos"}
        dataset = {
            "source": "files",
            "models": models,
            "features": features,
            "settings": {"blend": SMALL_BLEND} if small_blend else {},
            "events": {"path": "events.csv", "user": "customer", "item": "sku", "time": "time"},
            "items": {"path": "products.csv", **items},
        }
        folder.mkdir(parents=True)
        (folder / "windowshop.toml").write_text(tomlkit.dumps({"datasets": {"shop": dataset}}))
        return cls(folder)

    def copy(self, folder: Path) -> "Project":
        subprocess.run(["cp", "-a", self.folder, folder], check=True)  # unlike copytree, it keeps hard links
        return Project(folder, set(self.versions), self.model_folder)

    def run(self, export: Export) -> Run:
        export.write(self.folder)
        result = CliRunner().invoke(main, ["run", "--json", "-C", str(self.folder), *["--strict"] * has_strict()])
        (self.folder / "last-run.log").write_text(result.output)
        if not isinstance(result.exception, SystemExit | None):
            return Run(result.exit_code, "crashed", repr(result.exception))
        summary = json.loads(result.stdout or "{}").get("datasets", {}).get("shop", {})
        if not (decision := summary.get("decision")):
            return Run(result.exit_code, "failed", result.stderr.rpartition("Error: ")[2].strip())
        action = decision["action"]
        if action == "published" and (decision["version"] != summary["version"] or summary["version"] in self.versions):
            action = "unchanged"
        self.versions.add(summary["version"])
        self.model_folder = Path(summary["folder"]).resolve().relative_to(self.folder)
        return Run(result.exit_code, action, decision["reason"])

    def answers(self, sessions: list[list[str]]) -> Answers:
        """What is served for each session without its last item; nothing, if no model loads."""
        try:
            model = load(self.folder / "store/models/shop")
            return [list(found) for found in model.recommend_each([session[:-1] for session in sessions], k=K)]
        except Exception as error:
            print(f"  nothing is served: {error}")
            return [[] for _ in sessions]

    @property
    def weights(self) -> Path:
        return self.folder / self.model_folder / "weights.safetensors"

    def store_megabytes(self) -> float:
        files = [path.stat() for path in (self.folder / "store").rglob("*") if path.is_file()]
        return sum({file.st_ino: file.st_size for file in files}.values()) / 1e6


def hit_rate(answers: Answers, sessions: list[list[str]]) -> float:
    return sum(session[-1] in answer for answer, session in zip(answers, sessions, strict=True)) / len(sessions)


@cache
def has_strict() -> bool:
    """Release 0.3.0 has no `run --strict`, and can be measured all the same."""
    return "--strict" in CliRunner().invoke(main, ["run", "--help"]).output
