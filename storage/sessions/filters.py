"""The filters and the split, as changes to the `interactions` and `sessions` tables, with the counts after each."""

from fractions import Fraction

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.protocols import Protocol
from windowshop.storage.sessions.summary import PARTS, Step, validation_size
from windowshop.storage.store.database import Connection

TRAIN, VALIDATION, TEST = range(3)

# Sessions searched for repeats at a time, so that the hash table stays small.
_REPEATS_BATCH = 200_000
# Sessions are numbered in the order of their owners' hashes, which settles equal times.
_IN_TIME_ORDER = "FROM sessions ORDER BY time, first_row, session"


class Funnel:
    """Applies a protocol. In the end `sessions` also gives each one's `part`, and its `rank` in the output."""

    def __init__(self, db: Connection, protocol: Protocol) -> None:
        self.db = db
        self.protocol = protocol
        self.steps: list[Step] = []
        self._last_session = self._number("SELECT coalesce(max(session), 0) FROM sessions")
        self._last_item = self._number("SELECT count(*) FROM products")

    def record(self, step: str, fix: str) -> None:
        """Count what is left. `fix` is the advice for when that is too little to split."""
        ((events, sessions, items),) = self.db.execute(f"""
            SELECT count(*), bit_count(bitstring_agg(session, 0, {self._last_session})),
                bit_count(bitstring_agg(item, 0, {self._last_item}))
            FROM interactions
        """).fetchall()
        self.steps.append(Step(step=step, events=events, sessions=sessions or 0, items=items or 0))
        if self.steps[-1].sessions < len(PARTS):
            raise self._too_few(f"Too few sessions to split: {sessions or 0} left at the step '{step}'.", fix)

    def drop_sessions(self, step: str, condition: str, fix: str) -> None:
        self.db.execute(f"""
            CREATE OR REPLACE TABLE dropped AS SELECT session FROM sessions WHERE {condition};
            DELETE FROM sessions WHERE session IN (FROM dropped);
        """)
        self._drop(step, "session IN (FROM dropped)", fix)

    def run(self) -> None:
        protocol = self.protocol
        self._drop_incomplete_items()
        if protocol.repeats == "drop":
            self._drop_repeats()
        self._drop_single_events(
            'Check the user, session and time columns, or make sessions longer, as with session = "day" or "7d".'
        )
        if protocol.split_by == "user":
            self._split_by_user()
        if protocol.count_items_in == "all":
            self._drop_rare_items("true")
        if protocol.max_length is not None:
            self._cut_long_sessions(protocol.max_length)

        if protocol.split_by == "time":
            self._split_by_time()
        elif protocol.split_by == "last_days":
            self._split_last_days()
        in_training = f"session IN (SELECT session FROM sessions WHERE part = {TRAIN})"
        if protocol.count_items_in == "train":
            self._drop_rare_items(in_training)
        if protocol.unseen_items == "drop":
            fix = 'Use a protocol that keeps unseen items, such as "default".'
            self._drop(
                "items seen in training",
                f"item NOT IN (SELECT DISTINCT item FROM interactions WHERE {in_training})",
                fix,
            )
            self._drop_single_events(fix)
        if protocol.split_by != "time":
            self._keep_recent(f"part = {TRAIN}")
            self._split_off_validation()
        self._check_parts()

    def _drop_incomplete_items(self) -> None:
        required = self.protocol.required
        size = self.protocol.min_category_size
        if not required:
            return
        fix = f'This protocol needs every item\'s {", ".join(required)}. Supply them, or use protocol = "default".'
        complete = " AND ".join(f"{column} IS NOT NULL" for column in required)
        self.db.execute(f"DELETE FROM products WHERE NOT ({complete})")
        self._drop(f"items with {', '.join(required)}", "item NOT IN (SELECT item FROM products)", fix)
        if size > 1:
            self.db.execute(f"""
                DELETE FROM products WHERE price = 0 OR category IN (
                    SELECT category FROM products GROUP BY category HAVING count(*) < {size} OR min(price) = max(price)
                )
            """)
            step = f"priced items in categories of {size} or more whose prices differ"
            self._drop(step, "item NOT IN (SELECT item FROM products)", fix)

    def _drop_repeats(self) -> None:
        for first in range(0, self._last_session + 1, _REPEATS_BATCH):
            batch = f"interactions.session BETWEEN {first} AND {first + _REPEATS_BATCH - 1}"
            self.db.execute(f"""
                DELETE FROM interactions USING (
                    SELECT session, item, min(place) AS place FROM interactions WHERE {batch}
                    GROUP BY ALL HAVING count(*) > 1
                ) AS earliest
                WHERE {batch} AND interactions.session = earliest.session AND interactions.item = earliest.item
                    AND interactions.place > earliest.place
            """)
        self.record("repeats dropped", "")

    def _drop_single_events(self, fix: str) -> None:
        longer = "SELECT session FROM interactions GROUP BY session HAVING count(*) > 1"
        self.drop_sessions("sessions of two or more items", f"session NOT IN ({longer})", fix)

    def _drop_rare_items(self, scope: str) -> None:
        least = self.protocol.min_item_count
        if least > 1:
            fix = "Lower min_item_count, or supply more events."
            rare = f"SELECT item FROM interactions WHERE {scope} GROUP BY item HAVING count(*) < {least}"
            self._drop(f"items seen {least} times or more", f"{scope} AND item IN ({rare})", fix)
            self._drop_single_events(fix)

    def _cut_long_sessions(self, length: int) -> None:
        late = (
            f"SELECT place FROM interactions QUALIFY row_number() OVER (PARTITION BY session ORDER BY place) > {length}"
        )
        self._drop(f"first {length} items of a session", f"place IN ({late})", "")

    def _rank(self, ordered_sessions: str) -> None:
        self.db.execute(f"""
            CREATE OR REPLACE TABLE sessions AS
            SELECT *, (row_number() OVER ())::INTEGER AS rank, {TRAIN}::TINYINT AS part FROM ({ordered_sessions})
        """)

    def _split_by_time(self) -> None:
        self._rank(_IN_TIME_ORDER)
        self._keep_recent("true")
        count = self.steps[-1].sessions
        last = self._number("SELECT max(rank) FROM sessions")
        train, validation, test = (Fraction(str(share)) for share in self.protocol.split)
        total = train + validation + test
        # However few the sessions, each part gets one.
        train_end = min(max(count * train // total, 1), count - 2)
        validation_end = min(max(count * (train + validation) // total, train_end + 1), count - 1)
        self.db.execute(f"""
            UPDATE sessions SET part = if(rank > {last - count + validation_end}, {TEST}, {VALIDATION})
            WHERE rank > {last - count + train_end}
        """)

    def _split_last_days(self) -> None:
        """SR-GNN's code compares whole seconds, and puts a session that ends on the boundary in neither part."""
        self._rank(_IN_TIME_ORDER)
        drops_boundary = self.protocol.on_boundary == "drop"
        days = self.protocol.test_days
        second = "floor(epoch(time))"
        boundary = self._number(f"SELECT max({second}) FROM sessions") - round(days * 86400)
        if not self._number(f"SELECT count(*) FROM sessions WHERE {second} < {boundary + (not drops_boundary)}"):
            raise self._too_few(
                f"The train part is empty: no session ends before the last {days:g} days, which are the test part.",
                'Lower test_days, or split by shares with split = "7:2:1".',
            )
        self.db.execute(f"UPDATE sessions SET part = {TEST} WHERE {second} > {boundary}")
        if drops_boundary:
            self.drop_sessions(
                "sessions that do not end on the boundary", f"{second} = {boundary}", "Change test_days."
            )

    def _split_by_user(self) -> None:
        """MMSBR's code numbers sessions by reviewer ID and time, joined as text, before it drops rare items.

        It tests on the last tenth of the numbers, up to the last session that has any item left after that.
        """
        self._rank("""
            SELECT sessions.* FROM sessions
            JOIN (SELECT owner, min(coalesce("user", session)) AS name FROM owned_events GROUP BY owner) USING (owner)
            ORDER BY name || epoch(start)::BIGINT, session
        """)
        common = f"SELECT item FROM interactions GROUP BY item HAVING count(*) >= {self.protocol.min_item_count}"
        last = self._number(f"""
            SELECT coalesce(max(rank), 0) FROM sessions JOIN interactions USING (session) WHERE item IN ({common})
        """)
        self.db.execute(f"UPDATE sessions SET part = {TEST} WHERE rank >= {last * 9 // 10}")

    def _keep_recent(self, scope: str) -> None:
        """Keep the whole sessions that hold the newest fraction of the examples in `scope`."""
        divisor = self.protocol.recent
        if divisor > 1:
            older = f"""
                SELECT session FROM sessions
                JOIN (SELECT session, count(*) - 1 AS examples FROM interactions GROUP BY session) USING (session)
                WHERE {scope}
                QUALIFY sum(examples) OVER (ORDER BY rank DESC) - examples >= sum(examples) OVER () // {divisor}
            """
            step = f"newest 1/{divisor} of the examples"
            self.drop_sessions(step, f"session IN ({older})", "Choose a larger fraction.")

    def _split_off_validation(self) -> None:
        training = f"FROM sessions WHERE part = {TRAIN}"
        size = validation_size(self._number(f"SELECT count(*) {training}"))
        self.db.execute(f"""
            UPDATE sessions SET part = {VALIDATION}
            WHERE session IN (SELECT session {training} ORDER BY rank DESC LIMIT {size})
        """)

    def _check_parts(self) -> None:
        filled = self.db.execute("SELECT DISTINCT part FROM sessions").fetchall()
        for number, part in enumerate(PARTS):
            if (number,) not in filled:
                raise self._too_few(
                    f"The {part} part is empty after the filters.",
                    'Supply more events, lower min_item_count, or use protocol = "default".',
                )

    def _drop(self, step: str, condition: str, fix: str) -> None:
        if self._number(f"DELETE FROM interactions WHERE {condition}"):
            self.record(step, fix)
        else:
            self.steps.append(self.steps[-1].model_copy(update={"step": step}))

    def _number(self, query: str) -> int:
        return int(self.db.execute(query).fetchall()[0][0])

    def _too_few(self, cause: str, fix: str) -> DataError:
        counts = "; ".join(f"{step.step}: {step.sessions:,}" for step in self.steps)
        return DataError(f"{cause} {fix} (Sessions after each step: {counts}.)")
