"""The papers' experiments on small data."""

import csv
import io
import itertools
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
from shop import IDS, configure, make_shop, windowshop, write_csv
from stepwise import embed, stand_ins

from windowshop.models.trial import run_trial
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.papers import formats, published
from windowshop.pipelines.experiments.papers.definitions import PAPERS
from windowshop.pipelines.experiments.papers.measure import Figure, Result, measure
from windowshop.pipelines.experiments.papers.plan import Options, plan
from windowshop.pipelines.orchestration.build import JOB, build_definitions
from windowshop.pipelines.steps.models.trials import read_split

TINY = {"max_epochs": 1, "width": 8, "layers": 1, "features": 2, "pivots": 1}
MODELS = "--models", "mmsbr,sknn,spop"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def context(project):
    return ExperimentContext(next(iter(load_config(project).values())))


def measured(project, paper, name, **options):
    return measure(context(project), PAPERS[paper], *PAPERS[paper].chosen([name]), Options(**options))


def planned(project, paper, name, **options):
    return plan(context(project), PAPERS[paper], *PAPERS[paper].chosen([name]), Options(**options))


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory, weights):
    """A shop whose own models read no content, its tables before, and what the dry and the real run printed."""
    project = make_shop(tmp_path_factory.mktemp("shop"), features=stand_ins(weights), settings={"mmsbr": TINY})
    arguments = "reproduce", "mmsbr", *MODELS, "--only", "data,main,ablations,cold_start,session_length,by_k"
    arguments += "--only", "layers,labels,price_levels", "--as", "cellphones"
    assert "as a guess" in windowshop(project, *arguments, "--dry-run").stdout and not (project / "store").exists()
    embed(project)
    dry = windowshop(project, *arguments, "--dry-run").stdout
    tables = {path: path.read_bytes() for path in (project / "store/datasets/shop").glob("*.parquet")}
    return project, tables, arguments, dry, windowshop(project, *arguments, "--format", "csv")


def test_every_row_is_measured_and_none_is_trained_twice(reproduced):
    project, _, arguments, dry, result = reproduced
    rows = rows_of(result.stdout)
    assert all(row["measured"] and not row["remark"] for row in rows)
    # Three models, seven variants, three models with items hidden, and the other values of R, l and ρ.
    assert result.stderr.count("training") == 3 + 7 + 3 + 4 + 3 + 3
    assert "shop: 23 to train" in dry
    assert "shop: 0 to train" in windowshop(project, *arguments, "--dry-run").stdout
    assert measured(project, "mmsbr", "modalities").trained == 0


def test_the_figures_are_those_of_the_ranks(reproduced):
    project, *_, result = reproduced
    data = load_config(project)["shop"]
    trial = run_trial(data.models["spop"], read_split(data), 0).ranks.to_pydict()
    hidden = run_trial(data.models["sknn"], read_split(data).hiding(0.1), 0).ranks.to_pydict()
    rows = {(row["experiment"], row["row"], row["slice"], row["metric"]): row for row in rows_of(result.stdout)}
    first_targets = [rank for rank, length in zip(trial["rank"], trial["length"], strict=True) if length == 1]
    unseen = [rank for rank, seen in zip(hidden["rank"], hidden["seen"], strict=True) if not seen]
    for place, values in {
        ("main", "S-POP", "all", "mrr@10"): [1 / rank if rank <= 10 else 0 for rank in trial["rank"]],
        ("by_k", "S-POP", "all", "hit@5"): [rank <= 5 for rank in trial["rank"]],
        ("session_length", "S-POP", "2", "hit@20"): [rank <= 20 for rank in first_targets],
        ("cold_start", "SKNN", "unseen", "hit@20"): [rank <= 20 for rank in unseen],
    }.items():
        row = rows[place]
        assert (float(row["measured"]), int(row["examples"])) == (pytest.approx(100 * np.mean(values)), len(values))
        assert float(row["low"]) <= float(row["measured"]) <= float(row["high"])
    assert rows["main", "S-POP", "all", "hit@20"]["p"] and not rows["main", "MMSBR", "all", "hit@20"]["p"]
    beside = rows["modalities", "without price", "all", "mrr@20"]
    assert (beside["published"], beside["published_in"]) == ("13.35", "Table VI, Cellphones (other data)")
    assert not rows["contrast", "MMSBR", "all", "hit@20"]["published"]


def test_other_features_are_built_beside_the_data_sets_own(reproduced):
    project, tables, *_ = reproduced
    assert {path: path.read_bytes() for path in (project / "store/datasets/shop").glob("*.parquet")} == tables
    assert not (project / "store/models").exists()

    def features(name, label):
        return pq.read_table(planned(project, "mmsbr", name).runs[label].data.layout.table("item_features"))

    own, one_label, five_levels = (
        features("labels", "l = 2"),
        features("labels", "l = 1"),
        features("price_levels", "ρ = 5"),
    )
    assert [name for name in own.column_names if own[name] != one_label[name]] == ["pseudo_text"]
    assert five_levels["price_level"].to_pylist()[:6] == [1, 2, 3, 4, 5, 5] and five_levels["text"] == own["text"]


def test_each_experiment_leaves_its_exports_and_figures(reproduced):
    folder = reproduced[0] / "store/experiments/shop/mmsbr"
    for name, word in {"main": "SKNN", "cold_start": "unseen", "session_length": "SKNN", "by_k": "S-POP"}.items():
        assert word in "".join(ElementTree.parse(folder / f"{name}.hit.svg").getroot().itertext())
        assert all(word in (folder / f"{name}.{suffix}").read_text() for suffix in ("md", "csv", "tex"))
    assert len(ElementTree.parse(folder / "layers.mrr.svg").findall(".//{*}title")) == 5
    assert "other data than this" in (folder / "main.tex").read_text()


def test_seeds_are_averaged_and_the_first_is_reused(reproduced, tmp_path):
    project = shutil.copytree(reproduced[0], tmp_path / "shop")
    result = measured(project, "mmsbr", "main", models=["mmsbr"], seeds=2)
    run = planned(project, "mmsbr", "main").runs["MMSBR"]
    each = [run_trial(run.settings, read_split(run.data), seed).record.test["mrr@20"] for seed in (0, 1)]
    assert result.trained == 1 and each[0] != each[1]
    assert result.figures[-1].measured == pytest.approx(100 * np.mean(each))
    assert "--as" in formats.text([result]) and result.figures[-1].published is None


def test_other_features_follow_new_events(reproduced, tmp_path):
    project = shutil.copytree(reproduced[0], tmp_path / "shop")
    write_csv(project / "events.csv", [["late", item, "2024-04-01 08:00:00"] for item in IDS[2:5]], "a")
    embed(project)
    arguments = "reproduce", "mmsbr", "--only", "price_levels", "--dry-run"
    assert "shop: 4 to train" in windowshop(project, *arguments).stdout
    assert measured(project, "mmsbr", "price_levels").trained == 4


def test_what_the_data_cannot_support_is_not_run_and_says_why(tmp_path):
    embed(make_shop(tmp_path, settings={"mmsbr": TINY}))
    result = measured(tmp_path, "mmsbr", "modalities")
    assert {figure.row for figure in result.figures if figure.measured} == {"without price", "MMSBR"}
    printed = formats.text([result])
    assert "without image: not run: no photos (`features` turns an encoder off)" in printed
    assert "MMSBR: not the paper's full model: no text, no photos" in printed
    assert not planned(tmp_path, "mmsbr", "labels").runs
    assert planned(tmp_path, "mmsbr", "main").remarks["UniSRec"].startswith("not run: no text")

    configure(tmp_path, features="light", items={"image": "title"})
    (tmp_path / "products.csv").write_text("sku,title,type,price\n" + "".join(f"{item},,a,\n" for item in IDS))
    embed(tmp_path)
    dry = windowshop(tmp_path, "reproduce", "mmsbr", "--only", "fusion", "--models", "mmsbr", "--dry-run").stdout
    assert "not run: no text, no photos, no prices" in dry and "shop: 0 to train" in dry


def test_a_model_that_fails_leaves_the_others_figures(tmp_path):
    project = make_shop(tmp_path, settings={"rmmcnn": {"learning_rate": 1e30, "max_epochs": 2}})
    result = windowshop(project, "reproduce", "rmmcnn", "--only", "main", "--models", "rmmcnn,sknn", ok=False)
    assert "RMMCNN: failed: Training stopped" in result.stdout and "100.00" in result.stdout
    assert "A model failed in main" in result.stderr


def test_rmmcnns_variants_are_tested_against_the_joint_one(tmp_path):
    embed(make_shop(tmp_path, settings={"rmmcnn": {"max_epochs": 1, "width": 8}}))
    result = measured(tmp_path, "rmmcnn", "variants")
    assert result.trained == 3 and [figure.row for figure in result.figures if figure.p is None] == ["RMMCNN-JOINT"] * 2


def test_the_ui_has_experiments_on_request_outside_the_default_job_and_they_can_share_a_run_with_it(tmp_path):
    assert "experiments" not in build_definitions(make_shop(tmp_path)).resolve_asset_graph().all_group_names
    configure(tmp_path, experiments=True)
    definitions = build_definitions(tmp_path)
    assert not any(
        "experiments" in key.path for key in definitions.resolve_job_def(JOB).asset_layer.executable_asset_keys
    )
    graph = definitions.resolve_asset_graph()
    (key,) = (key for key in graph.asset_keys_for_group("experiments") if key.path[-1] == "rmmcnn_data")
    keys = [key, *graph.get_ancestor_asset_keys(key)]
    definitions.resolve_implicit_global_asset_job_def().execute_in_process(partition_key="shop", asset_selection=keys)
    assert "| sessions" in (tmp_path / "store/experiments/shop/rmmcnn/data.md").read_text()


@pytest.mark.parametrize(
    ("name", "events", "sessions", "shown"), [("mine", 196_376, 78_026, 8_614), ("cellphones", 300, 100, None)]
)
def test_a_papers_data_is_known_by_its_counts_and_not_by_its_name(tmp_path, name, events, sessions, shown):
    items = (np.arange(events) % 8_614 + 1).tolist()
    starts = np.linspace(0, events, sessions + 1).astype(int).tolist()
    whole = [items[start:end] for start, end in itertools.pairwise(starts)]
    (tmp_path / "all_train_seq.txt").write_bytes(pickle.dumps(whole[:-1]))
    (tmp_path / "test.txt").write_bytes(pickle.dumps(([whole[-1][:-1]], [whole[-1][-1]])))
    (tmp_path / "windowshop.toml").write_text(f'[datasets.{name}]\nsource = "prepared"\npath = "."\nfeatures = "none"')
    embed(tmp_path, name)
    figure = measured(tmp_path, "mmsbr", "data").figures[0]
    assert (figure.published, figure.published_in) == (shown, shown and "Table II, Cellphones")


def test_the_published_figures_agree_with_what_the_papers_text_derives_from_them():
    gains = {"cellphones": (3.14, 5.33), "grocery": (1.56, 1.35), "sports": (1.45, 2.02)}  # its section 6.1
    for name, column in published.MMSBR.items():
        main = column.figures["Table III"]
        for metric, gain in zip(("hit@20", "mrr@20"), gains[name], strict=True):
            best = max(figures[metric] for row, figures in main.items() if row != "MMSBR")
            assert 100 * (main["MMSBR"][metric] / best - 1) == pytest.approx(gain, abs=0.006)
        for table in column.figures.values():
            assert all(table[row].items() <= main[row].items() for row in table.keys() & main.keys())
        for counts in column.statistics.values():
            assert round(counts["events"] / counts["sessions"], 2) == counts["mean length"]


def test_a_users_words_stay_text_in_each_format():
    words = "=1+1;@x | <b>*a*</b> \\input{f} 100% & http://127.0.0.1:1\nnext"
    figure = Figure(row="my_model", slice="all", metric="hit@20")
    remarks = {"my_model": f"failed: {words}", "other": words}
    result = Result(dataset="a", paper="mmsbr", experiment="main", seeds=1, figures=[figure], remarks=remarks)
    result.figures.append(figure.model_copy(update={"row": "other"}))
    assert rows_of(formats.comma_separated([result]))[1]["remark"].startswith("'=1+1;'@x")
    assert r"\| \<b\>\*a\*\</b\> \\input{f} 100% \& http://" + "\N{WORD JOINER}127.0.0.1:1 next" in formats.markdown(
        [result]
    )
    latex = formats.latex([result])
    assert r"my\_model & failed \\" in latex and r"\textbackslash{}input\{f\} 100\% \& " in latex


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "layers", "--models", "sknn"], "Add mmsbr"),
        (["--only", "table"], "cold_start"),
        (["--as", "phones"], "cellphones"),
        (["--models", "knn"], "sknn"),
    ],
)
def test_a_mistake_is_refused_with_the_choices_before_any_work(tmp_path, arguments, words):
    configure(tmp_path)
    assert words in windowshop(tmp_path, "reproduce", "mmsbr", *arguments, ok=False).stderr
    assert not (tmp_path / "store").exists()
