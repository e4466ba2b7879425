"""Kill `run`, `gc`, `rollback` and `publish` while they write, and check that nothing is lost.

python benchmarks/kills.py [--kills 300] [--seed 0]

Each SIGKILL comes just before or just after a seeded one of the command's changes to a file. The model that loads must
then be the one from before or from after, and repeating the command must end as an undisturbed one does.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import faults

from windowshop.models import load
from windowshop.models.model_folder import is_whole, resolve
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.history import Entry, version_of

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import forked
import lifetime
import shop
import standins

SHARES = {"gc": 0.4, "rollback": 0.15, "publish": 0.15, "run": 0.3}  # of the kills


@dataclass(frozen=True)
class State:
    """What a project's store holds, without what differs between two undisturbed runs."""

    history: list[Entry]
    live: str | None
    answers: list[tuple[list[str], list[float]]]
    currents: list[str]
    models: dict[str, bool]  # whether each folder is whole
    vectors: dict[tuple[str, str], dict]  # by cache and key
    files: list[str]  # trials and photos

    @classmethod
    def of(cls, project: Path) -> "State":
        registry = lifetime.registry(project)
        live = None
        answers = []
        if registry.published():
            live = registry.name_of(resolve(registry.folder))
            found = load(registry.folder).recommend_each([[], *faults.SESSIONS], 30)
            answers = [(list(items), list(items.scores)) for items in found]
        vectors = {
            (part.parent.name, row["key"]): row | {"seconds": None}
            for part in sorted(project.glob("store/vectors/*/*.parquet"))
            for row in read_table(part).to_pylist()
        }
        files = [*project.glob("store/datasets/*/trials/[!.]*"), *project.glob("store/images/*/*.jpg")]
        return cls(
            [replace(entry, time=None) for entry in registry.history().entries],
            live,
            answers,
            sorted(map(registry.name_of, registry.currents().values())),
            {registry.name_of(folder): is_whole(folder) for folder in registry.saved()},
            vectors,
            sorted(file.name for file in files),
        )


@dataclass(frozen=True)
class Case:
    """A command, and the project that it starts from."""

    start: Path
    command: tuple[str, ...]

    def __str__(self) -> str:
        return f"`{' '.join(self.command)}` on {self.start.name}"

    @cached_property
    def before(self) -> State:
        return State.of(self.start)

    @cached_property
    def undisturbed(self) -> tuple[forked.Run, State]:
        with faults.copied(self.start) as project:
            done = self._complete(project, forked.NEVER)
            after = State.of(project)
        assert after != self.before, "the command changes nothing"
        return done, after

    def kill(self, moment: int) -> str:
        """Return a line about what happened, or fail an assertion."""
        after = self.undisturbed[1]
        with faults.copied(self.start) as project:
            killed = forked.run(project, command=self.command, fatal_moment=moment)
            assert killed.status == -signal.SIGKILL, f"it was not killed: {killed.output}"
            left = State.of(project)
            self._check_interrupted(left, after)
            # A rollback that took effect is not repeated, since that would go back once more.
            if not (self.command[0] == "rollback" and left == after):
                self._complete(project)
            found = State.of(project)
        for name, wanted in vars(after).items():
            assert (got := getattr(found, name)) == wanted, f"{name}, killed {killed.moments[-1]}: {got}, not {wanted}"
        return f"{self} was killed {killed.moments[-1]}"

    def _check_interrupted(self, left: State, after: State) -> None:
        before = self.before
        on_the_way = len(left.history) >= len(before.history) and left.history == after.history[: len(left.history)]
        assert left.history == before.history or on_the_way, left.history
        served = [entry for entry in left.history if entry.served]
        assert left.live == (served[-1].folder if served else None), f"{left.live} is not what was published"
        if left.live in (before.live, after.live):
            assert left.answers == (before if left.live == before.live else after).answers
        else:  # a run gives the live model the new catalogue before it trains
            assert served[-1].action == "refreshed" and served[-1].version == version_of(Path(before.live))
        assert all(left.models.values()), left.models
        for kind in "models", "vectors", "files":
            lost = {*getattr(before, kind)}.intersection(getattr(after, kind)).difference(getattr(left, kind))
            assert not lost, f"{kind} were lost: {lost}"

    def _complete(self, project: Path, fatal_moment: int | None = None) -> forked.Run:
        done = forked.run(project, command=self.command, fatal_moment=fatal_moment)
        assert done.status == 0, done.output
        return done


def make_cases(folder: Path, with_encoders: Path) -> list[Case]:
    """`with_encoders` has two versions, and vectors and a photo that only the first needs. The rest only count."""
    first = shop.make_shop(folder / "a new shop")
    grown = shutil.copytree(first, folder / "three versions")
    lifetime.advance(grown)
    for month in 4, 5:
        _next_export(grown, month)
        lifetime.advance(grown)

    changed = shutil.copytree(grown, folder / "a new export")
    shop.configure(changed, keep_versions=2)
    _next_export(changed, 6)

    pinned = shutil.copytree(changed, folder / "a rollback and a new export")
    shop.windowshop(pinned, "rollback")

    waiting = shutil.copytree(pinned, folder / "a model that a rollback holds")
    lifetime.advance(waiting)

    held = shutil.copytree(grown, folder / "a held catalogue")
    lifetime.edit_products(held, lambda rows: rows[:6])
    lifetime.advance(held)

    oldest = lifetime.registry(grown).history().entries[0].version
    commands = {
        forked.RUN: [changed, pinned, first],
        ("gc", "--keep", "1"): [with_encoders, grown, waiting],
        ("rollback",): [grown, waiting],
        ("rollback", "--to", oldest): [held],
        ("publish",): [waiting, held],
        ("publish", "--resume"): [waiting],
    }
    return [Case(start, command) for command, starts in commands.items() for start in starts]


def choose(cases: list[Case], command: str, count: int, seed: int) -> Iterator[tuple[Case, int]]:
    """The cases of a command in turn, each with a moment. None comes twice before all of that case have come."""
    chance = random.Random(seed)
    moments = {}
    for case in islice(cycle(case for case in cases if case.command[0] == command), count):
        if not moments.get(case):
            total = len(case.undisturbed[0].moments)
            moments[case] = chance.sample(range(total), total)
        yield case, moments[case].pop()


def _next_export(project: Path, month: int) -> None:
    lifetime.add_sessions(project, month, 5)
    lifetime.edit_products(project, lambda rows: [*rows, [f"new{month}", f"boot of size {month}", "boot", 9]])


def _report(case: Case, moment: int) -> bool:
    try:
        print(f"ok: {case.kill(moment)}", flush=True)
    except Exception as error:
        print(f"FAILED: {case} at moment {moment}: {error!r}", flush=True)
        return False
    return True


def main(kills: int, seed: int, jobs: int) -> None:
    totals = {}
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch, "weights")
        standins.save_bert(weights / "bert")
        standins.save_googlenet(weights / "googlenet")
        with faults.prepared(Path(scratch), weights, diffusion=False) as harness, ThreadPoolExecutor(jobs) as pool:
            cases = make_cases(Path(scratch), harness.undisturbed)
            for name, share in SHARES.items():
                chosen = list(choose(cases, name, round(share * kills), seed))
                failed = list(pool.map(lambda one: _report(*one), chosen)).count(False)
                possible = sum(len(case.undisturbed[0].moments) for case in dict(chosen))
                totals[name] = f"{len(chosen)} kills at {len(set(chosen))} of {possible} moments, {failed} failed"
                failures += failed
    for name, total in totals.items():
        print(f"{name}: {total}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many at once")
    main(**vars(parser.parse_args()))
