"""Kill `windowshop run` at random moments, fill its disk, damage its cache, and start two at once.

python benchmarks/faults.py [--kills 30] [--seed 0]

Each case starts from a small shop that has a published model and changed files, and must end as an undisturbed run
does. The encoders are the tests' stand-ins, and the photos come from a server on loopback.
"""

import argparse
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from windowshop.models import load
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.features.item_features import read_catalogue

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import forked
import loopback
import shop
import standins
from forked import Blow

MOST_LOST = 30  # seconds of embedding
NEW_PRODUCTS = 12
SESSIONS = [["002"], ["007", "008"], ["new3", "020"]]


@dataclass(frozen=True)
class Harness:
    """Each case returns a line about what happened, or fails an assertion."""

    start: Path
    undisturbed: Path
    reference: forked.Run

    def blows(self, count: int, seed: int) -> list[Blow]:
        """At random moments, with no stage struck twice before each has been struck once."""
        chance = random.Random(seed)
        stages = self.reference.stages
        order = chance.sample(list(stages), len(stages)) * count
        return [Blow(stage, chance.uniform(0, stages[stage]), _kill) for stage in order[:count]]

    def midway(self, stage: str) -> Blow:
        return Blow(stage, self.reference.stages[stage] / 2, _kill)

    def kill(self, blow: Blow, batch_seconds: float = 0) -> str:
        with copied(self.start) as project:
            killed = forked.run(project, blow, batch_seconds)
            if killed.status == 0:  # it was quicker than the undisturbed run
                return self.kill(replace(blow, seconds=blow.seconds / 2), batch_seconds)
            assert killed.status == -signal.SIGKILL, killed.output
            redone = {key for keys, _ in self._recover(project).batches for key in keys}
        spent, lost = (sum(s for keys, s in killed.batches if every or keys & redone) for every in (True, False))
        assert lost <= MOST_LOST, f"{lost:.1f} s of embedding were lost"
        return f"killed in {list(killed.stages)[-1]}: {lost:.2f} s lost of {spent:.2f} s of embedding"

    def limit_file_size(self, blow: Blow) -> str:
        """Every write fails from the blow on, as on a full disk, though with another error number."""
        with copied(self.start) as project:
            return self._run_out_of_space(project, replace(blow, strike=_forbid_writing), lambda: None)

    def fill_tmpfs(self, blow: Blow) -> str:
        with tempfile.TemporaryDirectory() as disk:
            if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]).returncode:
                return "full tmpfs: NOT RUN, since mounting is not allowed"
            try:
                project = shutil.copytree(self.start, Path(disk, "shop"))
                ballast = Path(disk, "ballast")
                blow = replace(blow, strike=lambda _: _fill(ballast))
                return self._run_out_of_space(project, blow, partial(ballast.unlink, missing_ok=True)) + " (tmpfs)"
            finally:
                subprocess.run(["umount", disk], check=True)

    def damage_cache(self, seed: int) -> str:
        chance = random.Random(seed)
        with copied(self.start) as project:
            parts = sorted(project.glob("store/vectors/*/*.parquet"))
            for number, part in enumerate(parts):
                content = bytearray(part.read_bytes())
                content[place := chance.randrange(len(content))] ^= 1
                part.write_bytes(content if number % 2 else content[:place])
            # Vectors that are computed in other batches differ in their last digits.
            self._recover(project, tolerance=1e-3)
            assert len(list(project.glob("store/vectors/*/*.damaged"))) == len(parts) > 0
        return f"{len(parts)} cut or flipped cache files were set aside and computed again"

    def run_twice_at_once(self) -> str:
        with copied(self.start) as project, ThreadPoolExecutor(2) as pool:
            first, second = pool.map(forked.run, [project, project])
            for run in first, second:
                self._compare(project, run)
        done = {kind: count + second.summary["computed"][kind] for kind, count in first.summary["computed"].items()}
        assert done == self.reference.summary["computed"], done
        return "two runs at once both succeeded, and computed nothing twice"

    def _run_out_of_space(self, project: Path, blow: Blow, make_room: Callable[[], None]) -> str:
        stored = set(project.glob("store/vectors/*/*.parquet"))
        stopped = forked.run(project, blow)
        make_room()
        if stopped.status:
            said = [line for line in stopped.output.splitlines() if not line.startswith("shop: ")]
            assert stopped.status == 1 and len(said) == 1 and "is full" in said[0], stopped.output
        assert all(part.exists() for part in stored)
        self._recover(project)
        return f"disk full in {blow.stage}: {'one message' if stopped.status else 'nothing was left to write'}"

    def _recover(self, project: Path, tolerance: float = 0) -> forked.Run:
        assert load(project / "store/models/shop").recommend(SESSIONS[0]), "the published model recommends nothing"
        self._compare(project, run := forked.run(project), tolerance)
        return run

    def _compare(self, project: Path, run: forked.Run, tolerance: float = 0) -> None:
        found = _results(project, run)
        wanted = _results(self.undisturbed, self.reference)
        assert list(found) == list(wanted), (list(found), list(wanted))
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=tolerance, err_msg=name)


@contextmanager
def copied(project: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=project.parent) as folder:
        yield shutil.copytree(project, Path(folder, "shop"))


@contextmanager
def prepared(folder: Path, weights: Path, *, diffusion: bool) -> Iterator[Harness]:
    forked.preload(diffusion=diffusion)
    start = shop.make_shop(folder / "start")
    features = {"text": str(weights / "bert"), "image": str(weights / "googlenet")}
    features["pseudo_image"] = str(weights / "sd-turbo") if diffusion else "ridge"
    with loopback.serve(start / "photos") as server:
        photos = {"items": {"image": server.url("{sku}.jpg")}, "crawl": {"allow_hosts": [server.host]}}
        shop.configure(start, features=features, models=["mmsbr", "sknn"], **photos)
        assert forked.run(start).summary["published"]
        _change_files(start)
        undisturbed = shutil.copytree(start, folder / "undisturbed")
        reference = forked.run(undisturbed)
        assert reference.summary["computed"]["models"] == 2
        yield Harness(start, undisturbed, reference)


def _change_files(project: Path) -> None:
    """New products, a replaced photo, and ten more days of sessions."""
    for number in range(NEW_PRODUCTS):
        shop.write_csv(project / "products.csv", [[f"new{number}", f"boot of size {number}", "boot", 9]], "a")
        standins.photo(100 + number).save(project / f"photos/new{number}.jpg")
    standins.photo(99).save(project / "photos/005.jpg")
    earlier = (project / "events.csv").read_text().splitlines()[1:301]
    shop.write_csv(project / "events.csv", [f"again{line}".replace("-03-", "-04-").split(",") for line in earlier], "a")


def _results(project: Path, run: forked.Run) -> dict[str, object]:
    """Figures by name. What is not a number is part of a name."""
    summary = run.summary
    catalogue = read_catalogue(load_config(project)["shop"], current_prices=True)
    results = {f"{name} vectors": vectors.values for name, vectors in catalogue.vectors.items()}
    for name, record in summary["models"].items():
        results |= {f"{name} on {part}": list(record[part].values()) for part in ("validation", "test")}
    for name in "", *summary["models"]:
        model = load(project / "store/models/shop" / name)
        for session in SESSIONS:
            found = model.recommend(session, k=5)
            results[f"{name or 'published ' + model.name} follows {session} with {found}"] = found.scores
        results[f"events that {name or 'the published model'} learned from"] = model.counts
    return results


def _kill(process: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(process, signal.SIGKILL)


def _forbid_writing(process: int) -> None:
    with suppress(ProcessLookupError):
        resource.prlimit(process, resource.RLIMIT_FSIZE, (0, 0))


def _fill(ballast: Path) -> None:
    with suppress(OSError):
        ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).total))


def _report(case: Callable[[], str]) -> bool:
    try:
        print(f"ok: {case()}", flush=True)
    except Exception as error:
        print(f"FAILED: {case.func.__name__}{case.args}: {error!r}".replace("\\n", "\n"), flush=True)
        return False
    return True


def main(kills: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch, "weights")
        standins.save_bert(weights / "bert")
        standins.save_googlenet(weights / "googlenet")
        standins.save_stable_diffusion(weights / "sd-turbo")
        with prepared(Path(scratch), weights, diffusion=True) as harness:
            # So small a shop cannot lose 30 s, unless its pseudo-images take 4 s each and the kill comes after 39.
            slow = partial(harness.kill, Blow("pseudo_images", 39, _kill), 4)
            cases = [partial(harness.kill, blow) for blow in harness.blows(kills, seed)]
            cases += [partial(harness.limit_file_size, blow) for blow in harness.blows(2, seed + 1)]
            cases += [partial(harness.fill_tmpfs, blow) for blow in harness.blows(3, seed + 2)]
            cases += [partial(harness.damage_cache, seed), partial(harness.run_twice_at_once)]
            with ThreadPoolExecutor(1) as asleep, ThreadPoolExecutor(os.cpu_count()) as cores:
                passed = [asleep.submit(_report, slow), *(cores.submit(_report, case) for case in cases)]
    failures = sum(not case.result() for case in passed)
    print(f"{len(passed)} cases, {failures} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
