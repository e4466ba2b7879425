"""What must hold after a step. A blocking check stops all that comes after it; the others warn."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.models.evaluation.metrics import CUTOFFS
from windowshop.models.filters import WHATEVER_THE_STOCK
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import read_catalogue
from windowshop.pipelines.steps.graph import EVENTS, ITEM_FEATURES, SESSIONS
from windowshop.pipelines.steps.models.gate.export_check import check_export
from windowshop.pipelines.steps.models.publishing import held_back, is_settled
from windowshop.pipelines.steps.models.refresh import whole_live
from windowshop.pipelines.steps.models.status import drift_verdict
from windowshop.pipelines.steps.models.training import compare
from windowshop.pipelines.steps.tables import read_by_item
from windowshop.storage.images.outcome import Status
from windowshop.storage.images.screening import describe_unusable
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.disk import read_table

Verdict = tuple[bool, str]

FEWEST_TEST_SESSIONS = 100
WIDEST_MARGIN = 0.25  # half of a figure's interval, as a share of the figure


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    run: Callable[[Dataset], Verdict]
    blocking: bool = True
    is_serious: Callable[[Dataset], bool] = lambda data: False  # does a warning mean that shoppers are worse served?


def has_schema(**tables: pa.Schema) -> Check:
    return Check("has_schema", "The tables have the columns and types that later steps read.", partial(_schema, tables))


def _schema(tables: dict[str, pa.Schema], data: Dataset) -> Verdict:
    for name, wanted in tables.items():
        found = pq.read_schema(data.layout.table(name))
        if list(zip(found.names, found.types, strict=True))[: len(wanted)] != list(
            zip(wanted.names, wanted.types, strict=True)
        ):
            return False, f"{data.layout.table(name)} has other columns than expected. Delete it and run again."
    return True, f"{' and '.join(tables)}: as expected."


def _events_match(data: Dataset) -> Verdict:
    report = EVENTS.metadata(data.layout)
    share = report.unmatched_events / report.events if data.source.has_shop_catalogue else 0
    if not share:
        return True, "No event names a product that a shop's catalogue lacks."
    finding = f"{share:.1%} of events name no product of the catalogue, such as {', '.join(report.unmatched_examples)}."
    if share > data.run.max_unmatched and _unknown_share(data) > data.run.max_unmatched:
        return (
            False,
            f"{finding} Check that both `item` keys name the same kind of ID. "
            "If these products were withdrawn, raise `max_unmatched`.",
        )
    return True, finding


def _unknown_share(data: Dataset) -> float:
    """Of the events. A product that the live model knows has been withdrawn, which is for the gate to judge."""
    products = read_table(data.layout.table("products"), ["item_id", "listed"])
    known = products["item_id"].filter(products["listed"]).chunks
    if live := whole_live(data.registry):
        known += read_table(live / "items.parquet", ["item_id"])["item_id"].chunks
    events = read_table(data.layout.table("events"), ["item_id"])["item_id"]
    return float(1 - pc.mean(pc.is_in(events, pa.chunked_array(known, pa.string()))).as_py())


def _export_is_whole(data: Dataset) -> Verdict:
    if not (live := whole_live(data.registry)):
        return True, "No export has been accepted yet to compare it with."
    findings = check_export(data, live)
    return not findings, str(findings) or "It has lost nothing since the last accepted one."


def _went_live(data: Dataset) -> Verdict:
    held = held_back(data)
    return not held, " ".join(held) or "The newest model and catalogue are live."


def _no_leaks(data: Dataset) -> Verdict:
    findings = audit(data.layout)
    suspicious = [finding for finding in findings if finding.suspicious]
    return not suspicious, " ".join(finding.message for finding in suspicious or findings)


def _photos_arrived(data: Dataset) -> Verdict:
    rows = read_by_item(data, "images", "location", "content_hash", "status", "detail")
    unusable = list(describe_unusable(rows))
    named = rows.filter(pc.not_equal(rows["status"], Status.NONE.value))
    failed = named.filter(named["content_hash"].is_null())
    finding = f"{len(named) - len(failed):,} of {len(named):,} photos arrived."
    if too_few := _most_photos_are_lost(data):
        status = Counter(failed["status"].to_pylist()).most_common(1)[0][0]
        example = failed.filter(pc.equal(failed["status"], status)).slice(0, 1).to_pylist()[0]
        finding += f" Most of the rest are {status}, such as {example['location']} ({example['detail']})."
    return not (too_few or unusable), " ".join([finding, *unusable])


def _most_photos_are_lost(data: Dataset) -> bool:
    rows = read_by_item(data, "images", "content_hash", "status")
    named = rows.filter(pc.not_equal(rows["status"], Status.NONE.value))
    return bool(2 * named["content_hash"].null_count > len(named))


def _features_finite(data: Dataset) -> Verdict:
    vectors = read_catalogue(data, current_prices=False).vectors
    if broken := [name for name, found in vectors.items() if not np.isfinite(found.values).all()]:
        return False, f"The {broken[0]} vectors are not finite. Delete {data.layout.folder} and run again."
    return True, f"Finite: {', '.join(vectors) or 'there are no vectors'}."


def _pca_suits(data: Dataset) -> Verdict:
    return drift_verdict(ITEM_FEATURES.metadata(data.layout).drift)


def is_wide(value: float, low: float, high: float) -> bool:
    return high - low > 2 * WIDEST_MARGIN * value


def _enough_data(data: Dataset) -> Verdict:
    best = compare(data)[0]
    found = best.record.interval
    assert found  # it was trained by this release
    finding = (
        f"With {found.sessions:,} test sessions, the {found.metric} of {best.name} lies between {found.low:.1%} "
        f"and {found.high:.1%}."
    )
    if found.sessions < FEWEST_TEST_SESSIONS or is_wide(found.value, found.low, found.high):
        return False, f"The data is too thin for the figures to mean much. {finding} More events would tell more."
    return True, finding


def _best_model_answers(data: Dataset) -> Verdict:
    best = compare(data)[0]
    if is_settled(data.registry, best.folder):
        return True, f"This version of {best.name} has answered before."
    model = SavedModel.load(best.folder).without_rules()
    popular = model.recommend([], k=1, filters=WHATEVER_THE_STOCK)
    if found := popular and model.recommend(popular, filters=WHATEVER_THE_STOCK):
        return True, f"{best.name} loads from its folder, and follows {popular[0]} with {found[0]}."
    return False, f"{best.name} recommends nothing, so it is not published. The catalogue needs two items or more."


def _better_than_chance(data: Dataset) -> Verdict:
    best = compare(data)[0]
    k = max(CUTOFFS)
    hits = best.record.validation[f"hit@{k}"]
    chance = min(1, k / SESSIONS.metadata(data.layout).items)
    return (
        hits >= chance,
        f"On validation, {best.name} has a hit@{k} of {hits:.1%}; a random list would have {chance:.1%}.",
    )


EVENTS_MATCH = Check("events_match_catalogue", "Most events name a product of the catalogue.", _events_match)
LEAK_AUDIT = Check("leak_audit", "No pattern in the split raises scores by itself.", _no_leaks, blocking=False)
PHOTOS_ARRIVED = Check(
    "photos_arrived",
    "At least half the named photos arrived, and none is blank or a placeholder.",
    _photos_arrived,
    blocking=False,
    is_serious=_most_photos_are_lost,
)
FEATURES_FINITE = Check("features_finite", "No vector holds NaN or infinity.", _features_finite)
PCA_DRIFT = Check("pca_drift", "The frozen PCA still suits the catalogue.", _pca_suits, blocking=False)
FEATURE_CHECKS = [FEATURES_FINITE, PCA_DRIFT]
ENOUGH_DATA = Check("enough_data", "The test part is large enough to judge by.", _enough_data, blocking=False)
BEST_ANSWERS = Check("best_model_answers", "The model to be published loads and recommends.", _best_model_answers)
BEATS_CHANCE = Check("beats_chance", "The best model beats a random list.", _better_than_chance, blocking=False)
MODEL_CHECKS = [BEST_ANSWERS, BEATS_CHANCE, ENOUGH_DATA]
EXPORT_IS_WHOLE = Check(
    "export_is_whole", "The export has lost nothing.", _export_is_whole, blocking=False, is_serious=lambda data: True
)
WENT_LIVE = Check(
    "went_live", "The gate has held nothing back.", _went_live, blocking=False, is_serious=lambda data: True
)
