"""Tuning: the budget, resuming, and that only validation decides."""

import itertools
import tomllib

import optuna
import pytest
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from shop import IDS, configure, make_shop, run, windowshop
from stepwise import embed

from windowshop.models.errors import ModelError
from windowshop.models.trial import select
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.tuning.search import read_spaces
from windowshop.pipelines.experiments.tuning.study import tune
from windowshop.pipelines.experiments.tuning.tuned import read_tuned
from windowshop.pipelines.progress import showing_progress
from windowshop.pipelines.steps.models.trials import read_split
from windowshop.storage.errors import DataError

SPACE = {"neighbours": [1, 2, 5, 50], "sessions_per_item": [1, 3, 100]}
POOR = {"sknn": {"neighbours": 1, "sessions_per_item": 1}}
TINY = {"mmsbr": {"max_epochs": 1, "width": 8, "layers": 1}}


@pytest.fixture
def project(tmp_path):
    embed(make_shop(tmp_path, settings=POOR | TINY))
    return tmp_path


def context(project):
    return ExperimentContext(load_config(project)["shop"])


def watched(show, project, *arguments, **options):
    """`tune`, with `show` called as each training starts."""
    with showing_progress(show):
        return tune(context(project), *arguments, **options)


def outcome(study):
    return [(trial.changes, trial.score) for trial in study.trials]


def change_the_test_part(project):
    lines = (project / "events.csv").read_text().splitlines()
    rows = [line.split(",") for line in lines[-60:]]
    changed = [f"{user},{IDS[5 * row % 23]},{time}" for row, (user, _, time) in enumerate(rows)]
    (project / "events.csv").write_text("\n".join(lines[:-60] + changed))
    embed(project)


def test_tune_prints_lines_for_the_config_and_reproduce_uses_its_choice(tmp_path):
    project = make_shop(tmp_path, settings=POOR)
    assert "windowshop tune" in windowshop(project, "reproduce", "mmsbr", "--tuned", ok=False).stderr
    (project / "search.toml").write_text("[sknn]\nneighbours = [7]\nsessions_per_item = [1, 100]")
    printed = windowshop(
        project, "tune", "--search-file", project / "search.toml", "--search", "sknn.neighbours=1,50"
    ).stdout
    assert "spop: there is nothing to search" in printed and not (project / "store/models").exists()

    lines = printed[printed.index("[datasets.shop.settings.sknn]") :].split("\n\n")[0]
    best = tomllib.loads(lines)["datasets"]["shop"]["settings"]
    data, scores = load_config(project)["shop"], {}
    for point in itertools.product([1, 50], [1, 100]):
        settings = data.models["sknn"].model_copy(update=dict(zip(SPACE, point, strict=True)))
        scores[point] = select(settings, read_split(data), 0).record.validation["ndcg@20"]
    assert tuple(best["sknn"].values()) == max(scores, key=scores.get) != (1, 1)
    assert f"{100 * scores[1, 1]:.2f}" in next(line for line in printed.splitlines() if "configured" in line)

    arguments = "reproduce", "mmsbr", "--only", "main", "--models", "sknn"
    assert "tuned in 4 trials" in windowshop(project, *arguments, "--tuned").stdout
    assert "shop: 1 to train" in windowshop(project, *arguments, "--dry-run").stdout
    configure(project, settings=best)
    assert "shop: 0 to train" in windowshop(project, *arguments, "--dry-run").stdout


@pytest.mark.parametrize("grid", [False, True])
def test_the_budget_is_spent_on_distinct_settings_and_a_stopped_study_goes_on_where_it_was(
    project, tmp_path_factory, grid
):
    trained = []

    def stop_at_the_fourth(news):
        if len(trained) == 3:
            raise KeyboardInterrupt
        trained.append(news)

    with pytest.raises(KeyboardInterrupt):
        watched(stop_at_the_fourth, project, "sknn", SPACE, 8, "mrr@20", grid=grid)
    resumed = watched(trained.append, project, "sknn", SPACE, 8, "mrr@20", grid=grid)
    assert len(trained) == len(resumed.trials) == 8 and resumed.trials[0].changes == {}

    embed(other := make_shop(tmp_path_factory.mktemp("other"), settings=POOR))
    assert outcome(tune(context(other), "sknn", SPACE, 8, "mrr@20", grid=grid)) == outcome(resumed)

    whole = watched(trained.append, project, "sknn", SPACE, 100, "mrr@20", grid=grid)
    points = [tuple((POOR["sknn"] | trial.changes).values()) for trial in whole.trials]
    assert sorted(points) == list(itertools.product(*SPACE.values())) and len(trained) == 12


def test_another_test_part_starts_a_new_study_that_comes_out_the_same(project):
    spaces = {"sknn": SPACE, "mmsbr": {"learning_rate": [0.001, 0.1]}}

    def studies(trained):
        return [outcome(watched(trained.append, project, *pair, 3, "ndcg@20", grid=False)) for pair in spaces.items()]

    before = studies([])
    change_the_test_part(project)
    with pytest.raises(DataError, match="tuned on other data"):
        read_tuned(context(project), "sknn")
    assert studies(trained := []) == before and len(trained) == 6
    assert len({score for _, score in before[0]}) > 1


def test_a_trial_that_fails_is_listed_and_never_chosen(project):
    study = tune(context(project), "mmsbr", {"heads": [3, 4], "learning_rate": [1e30]}, 5, "ndcg@20", grid=True)
    failures = " ".join(trial.failure for trial in study.trials[1:])
    assert study.best.changes == {} and "multiple of heads" in failures and "the loss is" in failures

    configure(project, settings={"mmsbr": TINY["mmsbr"] | {"learning_rate": 1e30}})
    with pytest.raises(ModelError, match="Every trial of mmsbr failed"):
        tune(context(project), "mmsbr", {}, 5, "ndcg@20", grid=False)


def test_the_store_is_held_for_a_trial_and_a_change_between_two_stops_the_work(project):
    other_run, at_work = FileLock(project / "store/.lock", blocking=False), context(project)
    with at_work.trial_lock(), pytest.raises(Timeout):
        other_run.acquire()
    with other_run:
        change_the_test_part(project)
    with pytest.raises(DataError, match="Another run changed the data"):
        tune(at_work, "sknn", SPACE, 2, "ndcg@20", grid=False)


def test_values_on_the_command_line_are_read_as_in_the_config():
    options = ["a.rate=1e-3,2", "a.fusion=mlp, pivot", "b.on=true", 'b.without=[],["text","image"]']
    assert read_spaces(None, options) == {
        "a": {"rate": [0.001, 2], "fusion": ["mlp", "pivot"]},
        "b": {"on": [True], "without": [[], ["text", "image"]]},
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--search", "neighbours=1"], "MODEL.KEY"),
        (["--search", "knn.neighbours=1"], "no model 'knn'"),
        (["--models", "sknn,knn"], "no model 'knn'"),
        (["--search", "sknn.neighbors=1"], "neighbours"),
        (["--search", "sknn.neighbours=5,-1"], "to -1"),
        (["--search", "sknn.without=[text"], "needs a list"),
        (["--search-file", "gone.toml"], "gone.toml"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, arguments, words):
    configure(tmp_path)
    assert words in windowshop(tmp_path, "tune", *arguments, ok=False).stderr
    assert not (tmp_path / "store").exists()


def test_a_study_is_kept_in_optunas_journal_and_a_run_still_tests_the_settings_that_it_tried(project):
    study = tune(context(project), "sknn", SPACE, 3, "ndcg@20", grid=True)
    storage = JournalStorage(JournalFileBackend(str(project / "store/datasets/shop/tuning/sknn.journal")))
    stored = optuna.load_study(study_name=None, storage=storage)
    assert {trial.score for trial in study.trials[1:]} <= {trial.value for trial in stored.trials}
    assert not list(project.glob("store/datasets/shop/trials/*.parquet"))  # nothing has been tested
    assert run(project)["models"]["sknn"]["validation"]["ndcg@20"] == study.trials[0].score


def test_half_a_line_in_the_journal_does_not_stop_a_study(project):
    before = tune(context(project), "sknn", SPACE, 3, "ndcg@20", grid=True)
    with (project / "store/datasets/shop/tuning/sknn.journal").open("a") as journal:
        journal.write('{"op_code": 4, "wor')
    assert outcome(tune(context(project), "sknn", SPACE, 4, "ndcg@20", grid=True))[:3] == outcome(before)
