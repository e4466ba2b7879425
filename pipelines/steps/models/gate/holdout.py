"""The sessions that the gate judges by. A served model is not trained on them, so it can be run on them as it is.

One in ten of the newest sessions is held out, and a hash of the session decides which. A model that trains on from
another can hold out only what that one has not seen. A new model also holds out those of the live model, which makes
them fair to both.

Beside the columns of `_SCHEMA`, a holdout has these, unless it is an older one:

    purchases, revenue   what each of `items` is worth as a target, so that the objective may change
    events               the whole visit: each event's item (a row of the model's catalogue, or -1), type and time
    places               of each of `items` in `events`
    customer             the key of the customer's history in the same folder; 0 or null for none

The last three need a split with a timeline.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.models.data.catalogue import Catalogue, entries
from windowshop.models.data.sessions import Flags, Floats, Indices, Objective, Sessions, spans
from windowshop.models.data.succession import renamed
from windowshop.models.saved_model import describe
from windowshop.pipelines.steps.models.gate.export import Traffic, day_numbers, model_listing
from windowshop.pipelines.steps.models.material import Material
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.store.disk import read_table, write_table

HOLDOUT = "holdout.parquet"  # in a model's folder
TRAINED = "sessions.parquet"  # likewise: the time and hash of each session that it was trained on
FILES = HOLDOUT, TRAINED

ONE_IN = 10
ONE_IN_FEW = 5  # where under half of the newest sessions are after the training part
FEWEST_SESSIONS = 100  # a smaller shop can spare none
# The newest tenth of the sessions is sampled, but at least and at most this many.
SAMPLED = 5_000, 20_000
ENOUGH_TRUSTED = 0.2  # of the trusted sessions, to do without those that have rolled out of the export

Times = NDArray[np.datetime64]
WEIGHTED: tuple[Objective, ...] = "purchases", "revenue"

_SCHEMA = pa.schema(
    [
        ("time", pa.timestamp("us")),
        ("hash", pa.int64()),
        ("items", pa.list_(pa.string())),
        ("own", pa.bool_()),  # false for one that is held out only because the live model holds it out
    ]
)


@dataclass(frozen=True)
class Reading:
    """How a model reads stored sessions, whose IDs may since have become aliases of its products."""

    catalogue: Catalogue
    repeats: bool

    @classmethod
    def of(cls, model: Path) -> Self:
        return cls(model_listing(model), describe(model)["repeats"])

    def held_sessions(self, model: Path) -> pa.Table:
        """Those that another `model` holds out, as the same events would give them now."""
        table = _read(model / HOLDOUT)
        if not len(table) or not (new_ids := renamed(model_listing(model), self.catalogue)):
            return table
        old_ids, owners = entries(table["items"])
        items = pa.array([new_ids.get(item, item) for item in old_ids.to_pylist()]).dictionary_encode()
        rows = items.indices.to_numpy()
        kept = np.arange(len(rows)) if self.repeats else np.sort(np.unique(owners << 32 | rows, return_index=True)[1])
        offsets = np.searchsorted(owners[kept], np.arange(len(table) + 1))
        by_item = {name: entries(table[name])[0] for name in (*WEIGHTED, "places") if name in table.column_names}
        by_item["items"] = items.dictionary_decode()
        columns = {name: pa.ListArray.from_arrays(offsets, values.take(kept)) for name, values in by_item.items()}
        columns["hash"] = _item_hashes(rows[kept], offsets, items.dictionary.to_pylist())
        return pa.table({name: columns.get(name, table[name]) for name in table.column_names})

    def own_sessions(self, model: Path) -> pa.Table:
        """Those that a model was accepted on, or will be."""
        table = self.held_sessions(model)
        return table.filter(table["own"])


@dataclass(frozen=True)
class Holdout:
    """How the rows of the `sessions` table divide for a model that is to be served."""

    material: Material
    ids: list[str]
    hashes: Indices
    own: Flags
    held: Flags  # with those of the live model

    @classmethod
    def choose(cls, material: Material, reading: Reading, live: Path | None, seen: Flags | None = None) -> Self:
        """`seen` marks what the model has learned already, if it trains on. A session that is worth nothing is kept.

        Seen sessions are held out only if the live model would otherwise lose most of those that it was accepted on.
        """
        table = material.table
        sessions = material.sessions
        ids = reading.catalogue.ids
        hashes = _item_hashes(sessions.items, sessions.offsets, ids)
        own = np.zeros(len(table), dtype=bool)
        if table["time"].null_count or len(table) < FEWEST_SESSIONS:  # a published split has no times
            return cls(material, ids, hashes, own, own)
        keys = _keys(pa.table({"time": table["time"], "hash": hashes}))
        by_time = np.argsort(table["time"].to_numpy(), kind="stable")
        if sessions.weights is not None:
            by_time = by_time[np.isin(sessions.offsets[by_time], sessions.examples().starts)]
        if len(by_time) >= FEWEST_SESSIONS:
            newest = by_time[-np.clip(len(by_time) // 10, *SAMPLED) :]
            eligible = newest if seen is None else newest[~material.is_part("train")[newest]]
            own[eligible] = keys[eligible] % (ONE_IN if 2 * len(eligible) >= len(newest) else ONE_IN_FEW) == 0
        trusted = np.isin(keys, _keys(reading.own_sessions(live))) if live else np.zeros_like(own)
        if seen is not None:
            own &= ~seen
            if 2 * (trusted & seen).sum() <= trusted.sum():
                trusted &= ~seen
        held = own | trusted
        if 2 * held.sum() > len(table):  # as when one session is there many times over
            own = held = np.zeros_like(own)
        return cls(material, ids, hashes, own, held)

    def save(self, folder: Path) -> None:
        table = self.material.table
        if table["time"].null_count:
            return
        marks = pa.table({"time": table["time"], "hash": self.hashes})
        write_table(marks.filter(~self.held), folder / TRAINED)
        sessions = Sessions.from_arrow(table.filter(self.held), self.material.timeline)
        items = pa.ListArray.from_arrays(sessions.offsets, pa.array(self.ids).take(sessions.items))
        held = pa.table([*marks.filter(self.held).columns, items, self.own[self.held]], _SCHEMA)
        for name, column in _details(sessions, self.material.prices).items():
            held = held.append_column(name, column)
        write_table(held, folder / HOLDOUT)


@dataclass(frozen=True)
class News:
    """How the rows of the `sessions` table stand to those that a model was made from."""

    is_unlearned: Flags  # which includes what it holds out
    is_unknown: Flags  # neither learned nor held out: a new or a late session, or one that has changed
    border: np.datetime64  # the time of its last session
    days: int  # after the border, and with a session
    changed_share: float  # of its sessions, those that are gone or that it lacked. The oldest may roll out.

    @classmethod
    def to(cls, model: Path, table: pa.Table, ids: list[str]) -> Self:
        keys = _session_keys(table, ids)
        trained, held = (_read(model / name).select(["time", "hash"]) for name in (TRAINED, HOLDOUT))
        known = pa.concat_tables([trained, held])
        known_times = known["time"].to_numpy()
        times = table["time"].to_numpy()
        is_unlearned = ~np.isin(keys, _keys(trained))
        is_unknown = is_unlearned & ~np.isin(keys, _keys(held))
        border = _border(known_times, times[is_unknown])
        gone = ~np.isin(_keys(known), keys) & (known_times > times.min())
        late = is_unknown & (times < border)
        days = np.setdiff1d(day_numbers(table["time"])[is_unknown & ~late], day_numbers(known["time"]))
        return cls(is_unlearned, is_unknown, border, len(days), max(gone.sum(), late.sum()) / max(1, len(known)))

    def since_full_training(self, record: ModelRecord) -> tuple[int, int]:
        """The days and the sessions that have come, with those that the model of `record` was carried on with."""
        earlier = record.carried_on
        return self.days + (earlier.days if earlier else 0), int(self.is_unknown.sum()) + (
            earlier.sessions if earlier else 0
        )

    def seen(self, material: Material) -> Flags:
        """What the model has learned, or may have: a session that began by the border may have been shorter then."""
        began = material.table["time"].to_numpy()
        sessions = Sessions.from_arrow(material.table, material.timeline)
        if sessions.timeline and sessions.places is not None:
            seconds = sessions.timeline.events.times[sessions.places[sessions.offsets[:-1]]]
            began = np.round(seconds * 1e6).astype("datetime64[us]")
        seen: Flags = ~self.is_unlearned | (self.is_unknown & (began <= self.border))
        return seen


def trusted_sessions(live: Path, challenger: Path, reading: Reading) -> pa.Table:
    """Those that the live model was accepted on, and that the challenger has held out too.

    One that was taken out of the export may have been a bot's, or may be there in another form and have been trained
    on. So of those that are gone, only the ones outside the export's time count, and only if few others are left.
    """
    trusted = reading.own_sessions(live)
    remains = np.isin(_keys(trusted), _keys(reading.held_sessions(challenger)))
    if remains.sum() >= ENOUGH_TRUSTED * len(trusted) or not (days := Traffic.accepted(challenger).days):
        return trusted.filter(remains)
    own_days = day_numbers(trusted["time"])
    return trusted.filter(remains | (own_days < min(days)) | (own_days > max(days)))


def changed_share(model: Path, table: pa.Table, ids: list[str]) -> float:
    """Of the sessions that a model was trained on, the share that `table` lacks, on the median day that both have."""
    trained = _read(model / TRAINED)
    days = day_numbers(trained["time"])
    shared = np.isin(days, day_numbers(table["time"]))
    if not shared.any():
        return 0
    present = _session_keys(table, ids)
    by_day = np.unique(days[shared], return_inverse=True)[1]
    changed = ~np.isin(_keys(trained)[shared], present)
    return float(np.median(np.bincount(by_day, changed) / np.bincount(by_day)))


def new_sessions(live: Path, challenger: Path, reading: Reading) -> pa.Table:
    """Those of the challenger's holdout that are later than the live model's sessions."""
    known = np.concatenate([_read(live / name)["time"].to_numpy() for name in FILES])
    table = reading.own_sessions(challenger)
    times = table["time"].to_numpy()
    unknown = ~np.isin(times, known)
    return table.filter(unknown & (times > _border(known, times[unknown])))


def _border(known: Times, unknown: Times) -> np.datetime64:
    """Where the `known` times end. Those after every unknown one are left out: a wrong clock may have set them."""
    earlier = known[known < unknown.max()] if len(unknown) else known
    border: np.datetime64 = earlier.max() if len(earlier) else np.datetime64("9999")
    return border


def _details(sessions: Sessions, prices: Floats) -> dict[str, pa.Array]:
    prices = np.ones_like(prices) if np.isnan(prices).all() else prices
    weights = {name: sessions.valued(name, prices).weights for name in WEIGHTED}
    columns: dict[str, pa.Array] = {
        name: pa.ListArray.from_arrays(sessions.offsets, worth) for name, worth in weights.items()
    }
    if (timeline := sessions.timeline) is None or sessions.places is None:
        return columns
    visits = timeline.visits(sessions.places[sessions.offsets[:-1]])
    starts = timeline.offsets[visits]
    lengths = np.diff(timeline.offsets)[visits]
    events = timeline.events[spans(starts, lengths)[1]]
    fields = pa.StructArray.from_arrays([events.items, events.types, events.times], ["item", "type", "time"])
    return columns | {
        "events": pa.ListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), fields),
        "places": pa.ListArray.from_arrays(sessions.offsets, sessions.places - starts.repeat(sessions.lengths)),
        "customer": pa.array(timeline.customers[visits]),
    }


def _read(path: Path) -> pa.Table:
    return read_table(path) if path.exists() else _SCHEMA.empty_table()


def _session_keys(table: pa.Table, ids: list[str]) -> Indices:
    """Of rows of the `sessions` table."""
    sessions = Sessions.from_arrow(table)
    return _keys(pa.table({"time": table["time"], "hash": _item_hashes(sessions.items, sessions.offsets, ids)}))


def _keys(table: pa.Table) -> Indices:
    """What identifies a session from one export to the next: its time and its items."""
    times = pc.cast(table["time"], pa.int64()).to_numpy()
    mixed = (times ^ table["hash"].to_numpy()).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys: Indices = ((mixed ^ (mixed >> np.uint64(32))) >> np.uint64(1)).astype(np.int64)
    return keys


def _item_hashes(items: Indices, offsets: Indices, ids: list[str]) -> Indices:
    """A hash of each session's items. It ignores their order, which equal times leave open."""
    # Squaring breaks the linearity of a CRC, which would give similar IDs equal sums.
    by_item = np.array([zlib.crc32(item.encode()) for item in ids], dtype=np.int64) ** 2
    hashes: Indices = np.add.reduceat(by_item[items], offsets[:-1])
    return hashes
