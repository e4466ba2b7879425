"""Which damage comes when, and the nights of a project and of its undamaged twin."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from pathlib import Path
from random import Random

import windowshop.models
import windowshop.pipelines
import windowshop.storage
from nights.damage import CORE, DAMAGES, FURTHER, Damage
from nights.project import Project, hit_rate
from nights.shop import Shop, longest_hold, real_life
from nights.verdict import Night

FRESH_SESSIONS = 3000  # each item but the first is a target: about 7,400 in all
WARM_UP = 2  # whole nights before the first damage


@dataclass(frozen=True)
class Options:
    """All that decides the twin's results, besides the code."""

    seed: int
    models: list[str]
    small_blend: bool
    features: str
    sessions_per_day: int
    growing: bool
    photos: bool
    first_night: int


def schedule(seed: int, nights: range, only: list[str] | None = None) -> dict[int, str]:
    """The damage by night. Each lasts one to three nights, and a whole night follows."""
    random = Random(seed)
    spells = []
    night = nights.start + WARM_UP
    while night < nights.stop - 1:
        spell = range(night, min(night + random.choice([1, 1, 1, 1, 2, 3]), nights.stop - 1))
        if any(age > longest_hold(number) for age, number in enumerate(spell, 1)):
            night += 1
        else:
            spells.append(spell)
            night = spell.stop + 1
    kinds = only or [*random.sample([*CORE], len(CORE)), *random.sample([*FURTHER], len(FURTHER))]
    random.shuffle(spells)
    return {night: kind for spell, kind in zip(spells, cycle(kinds)) for night in spell}


class Simulation:
    def __init__(self, options: Options, folder: Path, cache: Path, *, keep: bool = False) -> None:
        self.options = options
        self.folder = folder
        self.keep = keep
        self.shop = Shop(options.seed, options.sessions_per_day, growing=options.growing, photos=options.photos)
        key = _hash([Path(__file__).with_name(f"{name}.py") for name in ("shop", "export", "project")], repr(options))
        self.twin_file = cache / f"twin-{key}.json"
        self.code = _hash(sorted(file for top in _product_folders() for file in top.rglob("*.py")))
        self._twin: dict[int, Night] = {}
        self._twin_project: Project | None = None

    def load_twin(self, nights: range) -> str | None:
        """Takes the twin from the cache if that has all the nights, and returns the hash of the code that ran it."""
        if not self.twin_file.exists():
            return None
        cached = json.loads(self.twin_file.read_text())
        if len(cached["nights"]) < len(nights):
            return None
        self._twin = {night["number"]: Night(**night) for night in cached["nights"]}
        return cached["code"]

    def twin(self, number: int) -> Night:
        for missing in range(self.options.first_night + len(self._twin), number + 1):
            self._twin_project = self._twin_project or self._create("twin")
            self._twin[missing] = self._night(self._twin_project, missing)
        return self._twin[number]

    def save_twin(self) -> None:
        if self._twin_project:
            self.twin_file.parent.mkdir(parents=True, exist_ok=True)
            self.twin_file.write_text(json.dumps({"code": self.code, "nights": [*map(asdict, self._twin.values())]}))

    def in_sequence(self, nights: range, only: list[str] | None) -> Iterator[Night]:
        damage = schedule(self.options.seed, nights, only)
        project = self._create("damaged")
        for number in nights:
            yield self._night(project, number, damage.get(number), after=damage.get(number - 1))

    def each(self, nights: range, only: list[str] | None) -> Iterator[Night]:
        """Every kind of damage on the last night but one, each in its own copy of one project."""
        *warm_up, damaged, whole = nights
        warm = self._create("warm")
        for number in warm_up:
            yield self._night(warm, number)
        for kind in only or DAMAGES:
            project = warm.copy(self.folder / kind)
            yield self._night(project, damaged, kind)
            yield self._night(project, whole, after=kind)
            if not self.keep:
                shutil.rmtree(project.folder)

    def _create(self, name: str) -> Project:
        options = self.options
        return Project.create(
            self.folder / name, options.models, options.features, photos=options.photos, small_blend=options.small_blend
        )

    def _night(self, project: Project, number: int, kind: str | None = None, after: str | None = None) -> Night:
        start = time.perf_counter()
        damage = DAMAGES[kind] if kind else Damage()
        export = self.shop.export(number - damage.days_late)
        fresh = self.shop.fresh_sessions(number, FRESH_SESSIONS)
        sessions = [session[:end] for session in fresh for end in range(2, len(session) + 1)]
        before = project.answers(sessions) if kind else None
        run = project.run(damage.export(export, Random(f"{self.options.seed} {kind}")))
        if damage.weights:
            damage.weights(project.weights)
        answers = project.answers(sessions)
        return Night(
            number=number,
            label=", ".join(filter(None, [kind or (after and f"after {after}"), real_life(number)])),
            whole=replace(damage, weights=None) == Damage(),
            status=run.status,
            action=run.action,
            reason=run.reason,
            hit_rate=hit_rate(answers, sessions),
            hit_rate_before=hit_rate(before, sessions) if before else None,
            answers_changed=before not in (None, answers),
            megabytes=project.store_megabytes(),
            seconds=time.perf_counter() - start,
        )


def _product_folders() -> list[Path]:
    return [Path(package.__path__[0]) for package in (windowshop.models, windowshop.pipelines, windowshop.storage)]


def _hash(files: Iterable[Path], text: str = "") -> str:
    return hashlib.sha256(b"".join([text.encode(), *map(Path.read_bytes, files)])).hexdigest()[:16]
