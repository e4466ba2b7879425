"""Whatever the order of runs, overrides, damage and clean-ups, a whole, accepted model loads.

The gate's verdicts are read from the history. What must follow from them is worked out here, as is what is whole.
For a longer search, set LIFECYCLE_EXAMPLES.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from lifetime import add_sessions, advance, edit_products, registry
from shop import IDS, configure, make_shop, write_csv

from windowshop.models import load
from windowshop.models.errors import ModelError
from windowshop.models.model_folder import resolve
from windowshop.pipelines.cli import main
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.gc import prune
from windowshop.pipelines.steps.models.publishing import held_back
from windowshop.storage.errors import DataError

EXAMPLES = int(os.environ.get("LIFECYCLE_EXAMPLES", "4"))
STEPS = 25
DAMAGED_EXPORTS = {
    "cut events": ("events.csv", lambda rows: sorted(rows)[: len(rows) // 3]),
    "cut catalogue": ("products.csv", lambda rows: rows[:6]),
}
CATALOGUE_CHANGES = {
    "new product": lambda rows: [*rows, [f"new{len(rows)}", f"boot of size {len(rows)}", "boot", 9]],
    "new price": lambda rows: [[*rows[0][:3], 11 - int(rows[0][3])], *rows[1:]],  # a second one takes it back
}
NEEDED_TO_LOAD = {"model.json", "items.parquet", "weights.safetensors"}
PLACES = st.integers(0, 9)  # in a list, which is gone round as often as it takes


def version(name):
    return name.partition("-")[0]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*")}


def answers(folder):
    found = load(folder).recommend_each([[], ["002"], ["007", "008"], ["020"]], 100)
    return [(list(items), list(items.scores)) for items in found]


def is_good(folder):
    """Whether it is the better model, and was made from a whole export."""
    model = load(folder)
    return model.name == "sknn" and model.counts.sum() >= 600 and len(model.recommend([], 100)) >= len(IDS)


class Lifecycle(RuleBasedStateMachine):
    """Folders go by their names, `MODEL/KEY-CATALOGUE`."""

    def __init__(self, start):
        super().__init__()
        self.project = shutil.copytree(start, Path(tempfile.mkdtemp(dir=start.parent), "shop"))
        self.models = self.project / "store/models/shop"
        self.months = iter(range(5, 13))
        self.written = {}  # each folder's inode and contents, as a command left them
        self.accepted = {}  # the answers of each folder that was ever accepted
        self.standing = []  # the accepted folders that were not rolled back from, the latest last
        self.pinned = False
        self.note_written()
        self.accept_verdicts([])

    def teardown(self):
        shutil.rmtree(self.project.parent)

    @rule(change=st.sampled_from([None, *CATALOGUE_CHANGES]))
    def run_on_new_sessions(self, change):
        if month := next(self.months, None):
            add_sessions(self.project, month, 5)
        self.run(change)

    @rule(change=st.sampled_from([None, *CATALOGUE_CHANGES]))
    def run_on_the_same_sessions(self, change):
        self.run(change)

    @rule(kind=st.sampled_from(list(DAMAGED_EXPORTS)))
    def run_on_a_damaged_export(self, kind):
        name, cut = DAMAGED_EXPORTS[kind]
        whole = (self.project / name).read_bytes()
        header, *rows = (line.split(",") for line in whole.decode().splitlines())
        write_csv(self.project / name, [header, *cut(rows)])
        self.run()
        (self.project / name).write_bytes(whole)

    @rule()
    def run_with_a_worse_model(self):
        self.run(model="spop")

    @rule()
    def publish(self):
        if self.command("publish"):
            self.pinned = False
            self.accept(self.published())

    @rule()
    def resume(self):
        before = self.live()
        assert self.command("publish", "--resume")
        assert self.live() == before
        self.pinned = False

    @rule(place=st.none() | PLACES)
    def rollback(self, place):
        versions = list(dict.fromkeys(map(version, reversed(self.accepted))))
        wanted = [] if place is None else ["--to", versions[place % len(versions)]]
        before = self.live()
        if not self.command("rollback", *wanted):
            assert self.live() == before
            return
        target = self.published()
        assert target in self.accepted and self.is_whole(target), "a rollback serves what was never accepted"
        assert version(target) == wanted[1] if wanted else target in self.standing
        if target in self.standing:
            del self.standing[self.standing.index(target) + 1 :]
        else:  # forward again
            self.standing.append(target)
        self.pinned = True

    @rule(place=st.none() | PLACES)
    def rollback_and_run(self, place):
        """A short search would seldom put the two together."""
        self.rollback(place)
        self.run_on_new_sessions(None)

    @rule(place=PLACES, file=PLACES, how=st.sampled_from(["flip", "truncate", "delete", "delete folder"]))
    def damage(self, place, file, how):
        """In place, so that it reaches every folder that shares the file. The first place is the live folder."""
        names = [name for name in dict.fromkeys([*reversed(self.standing), *self.written]) if name in self.written]
        if not names:
            return
        folder = self.models / names[place % len(names)]
        files = sorted(folder.iterdir())
        if how == "delete folder" or not files:
            shutil.rmtree(folder)
            del self.written[names[place % len(names)]]
            return
        path = files[file % len(files)]
        content = bytearray(path.read_bytes())
        if how == "delete" or not content:
            path.unlink()
        elif how == "truncate":
            path.write_bytes(content[: len(content) // 2])
        else:
            content[len(content) // 2] ^= 1
            path.write_bytes(content)

    @rule(keep=st.integers(1, 3))
    def gc(self, keep):
        before = self.live()
        had_one = self.whole_standing()
        assert self.command("gc", "--keep", keep)
        assert self.live() == before or not self.is_whole(before)
        assert self.whole_standing() or not had_one, "gc removed the last whole accepted model"

    @invariant()
    def a_whole_accepted_model_loads(self):
        whole = list(filter(self.can_serve, self.standing))
        if not whole:
            with pytest.raises(ModelError, match=r"not a whole saved model .* `windowshop run`"):
                load(self.models)
            return
        live = self.live()
        assert live in whole, f"{live} is served, and the whole accepted ones are {whole}"
        assert answers(self.models) == self.accepted[live]
        assert live == whole[-1] or whole[-1] != self.standing[-1], "the latest is whole, and is not served"

    @invariant()
    def status_ends_without_a_traceback(self):
        self.command("status")

    def run(self, change=None, model="sknn"):
        configure(self.project, models=[model], keep_versions=2)
        if change:
            edit_products(self.project, CATALOGUE_CHANGES[change])
        data = load_dataset(self.project, "shop")
        earlier = registry(self.project).history().entries
        versions = set(map(version, self.standing))
        had_one = self.whole_standing()
        was_good = self.is_whole(self.live()) and is_good(self.models)
        try:
            advance(self.project)
        except DataError as error:
            assert not had_one and "`windowshop publish`" in str(error)
            self.note_written()
            return
        self.note_written()
        self.accept_verdicts(earlier)
        assert not self.pinned or set(map(version, self.standing)) <= versions, "a run ended a rollback"
        live = self.live()
        prune(data)
        held_back(data)
        self.note_written()
        assert self.live() == live in self.whole_standing(), "a run succeeded, and left no whole accepted model"
        assert is_good(self.models) or not was_good, "a damaged export or a worse model went live"

    def command(self, *arguments):
        """Whether it succeeded. A traceback fails the test."""
        result = CliRunner().invoke(main, [*map(str, arguments), "-C", str(self.project)], catch_exceptions=False)
        assert result.exit_code == 0 or (result.exit_code == 1 and result.stderr.startswith("Error: ")), result.output
        self.note_written()
        return result.exit_code == 0

    def accept_verdicts(self, earlier):
        entries = registry(self.project).history().entries
        for entry in entries:
            is_new = entries.count(entry) > earlier.count(entry)
            if is_new and entry.action in ("published", "refreshed"):
                self.accept(entry.folder)
            elif is_new and entry.action == "restored":
                assert entry.folder in self.standing
                self.standing.remove(entry.folder)
                self.standing.append(entry.folder)

    def accept(self, name):
        self.accepted[name] = answers(self.models / name)
        self.standing = [other for other in self.standing if other != name] + [name]

    def note_written(self):
        """A folder that a command has made again has another inode."""
        found = {}
        for folder in sorted(self.models.glob("*/*/")):
            name = str(folder.relative_to(self.models))
            inode = folder.stat().st_ino
            known = self.written.get(name)
            found[name] = known if known and known[0] == inode else (inode, contents(folder))
        self.written = found

    def is_whole(self, name):
        return name in self.written and contents(self.models / name) == self.written[name][1]

    def can_serve(self, name):
        """It may lack a file that only a run needs."""
        found = contents(self.models / name)
        return found.keys() >= NEEDED_TO_LOAD and found.items() <= self.written[name][1].items()

    def whole_standing(self):
        return list(filter(self.is_whole, self.standing))

    def published(self):
        return str(registry(self.project).published().relative_to(self.models))

    def live(self):
        """The folder that `load` opens."""
        return str(resolve(self.models).relative_to(self.models))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Two versions were published."""
    project = make_shop(tmp_path_factory.mktemp("lifecycle") / "start", models=["sknn"])
    advance(project)
    add_sessions(project, 4, 5)
    advance(project)
    return project


def test_a_whole_accepted_model_always_loads(start):
    chosen = settings(
        max_examples=EXAMPLES,
        stateful_step_count=STEPS,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # shrinking would take many minutes
    )
    run_state_machine_as_test(lambda: Lifecycle(start), settings=chosen)


def test_a_folder_that_was_live_while_its_successor_trained_is_fallen_back_on(start):
    life = Lifecycle(start)
    life.run_on_new_sessions("new product")
    *others, refreshed, latest = life.standing
    for name in *others, latest:
        shutil.rmtree(life.models / name, ignore_errors=True)
    assert answers(life.models) == life.accepted[refreshed]


def test_a_rollback_to_a_damaged_version_does_not_serve_its_held_catalogue(start):
    life = Lifecycle(start)
    life.run_on_a_damaged_export("cut catalogue")
    shutil.rmtree(life.models / life.standing[-1])
    assert not life.command("rollback", "--to", version(life.standing[-1]))
