"""The flat arrays of `Sessions` and `Prefixes`, against the same operations on plain lists.

A plain session is a pair: its items, and the position of its first target.
"""

from collections import Counter
from itertools import accumulate, chain, pairwise

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from windowshop.models.data.sessions import Prefixes, Sessions, spans

ITEMS = 6  # few, so that items repeat within a session

item_ids = st.integers(0, ITEMS - 1)
item_lists = st.lists(st.lists(item_ids, max_size=6), max_size=8)
plain_session = st.lists(item_ids, min_size=2, max_size=6).flatmap(
    lambda items: st.tuples(st.just(items), st.integers(1, len(items) - 1))
)
plain_sessions = st.lists(plain_session, max_size=6)
item_sets = st.sets(item_ids)
bounds = st.none() | st.integers(-8, 8)


def sessions_of(plain):
    items = np.array([item for items, _ in plain for item in items], dtype=np.int64)
    offsets = np.array([0, *accumulate(len(items) for items, _ in plain)])
    return Sessions(items, offsets, np.array([first for _, first in plain], dtype=np.int64))


def as_plain(sessions):
    assert sessions.offsets[0] == 0 and sessions.offsets[-1] == len(sessions.items)
    lists = [sessions.items[start:end].tolist() for start, end in pairwise(sessions.offsets)]
    return list(zip(lists, sessions.first_targets.tolist(), strict=True))


def as_lists(prefixes):
    return [prefixes.items[start:end].tolist() for start, end in zip(prefixes.starts, prefixes.ends, strict=True)]


def with_targets(prefixes):
    return list(zip(as_lists(prefixes), prefixes.targets.tolist(), strict=True))


def plain_examples(plain):
    return [(items[:end], items[end]) for items, first in plain for end in range(first, len(items))]


def mask_of(items):
    return np.array([item in items for item in range(ITEMS)])


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 5)), max_size=8))
def test_spans_lay_ranges_end_to_end(ranges):
    starts, lengths = np.array(ranges, dtype=np.int64).reshape(-1, 2).T
    expected = [(row, start + step) for row, (start, length) in enumerate(ranges) for step in range(length)]
    assert list(zip(*spans(starts, lengths), strict=True)) == expected


@given(item_lists)
def test_lists_survive_a_round_trip(lists):
    sessions = Sessions.of(lists)
    prefixes = Prefixes.of(lists)
    assert as_plain(sessions) == [(items, 1) for items in lists]
    assert as_lists(prefixes) == lists
    assert len(sessions) == len(prefixes) == len(lists)
    assert sessions.lengths.tolist() == prefixes.lengths.tolist() == [len(items) for items in lists]


@given(plain_sessions, plain_sessions, st.integers(0, 6))
def test_an_arrow_table_is_read_whole_even_if_chunked_and_sliced(first, second, skipped):
    schema = pa.schema({"items": pa.list_(pa.int32()), "first_target": pa.int32()})
    chunks = [
        pa.Table.from_pylist([{"items": items, "first_target": target} for items, target in plain], schema)
        for plain in (first, second)
    ]
    table = pa.concat_tables(chunks).slice(min(skipped, len(first + second)))
    assert as_plain(Sessions.from_arrow(table)) == (first + second)[skipped:]


@given(plain_sessions, plain_sessions, plain_sessions)
def test_adding_concatenates_and_is_associative(first, second, third):
    a, b, c = map(sessions_of, (first, second, third))
    assert as_plain((a + b) + c) == as_plain(a + (b + c)) == first + second + third


@given(plain_sessions, plain_sessions)
def test_adding_sessions_adds_their_counts(first, second):
    a, b = map(sessions_of, (first, second))
    counts = Counter(item for items, _ in first + second for item in items)
    expected = [counts[item] for item in range(ITEMS)]
    assert (a + b).counts(ITEMS).tolist() == (a.counts(ITEMS) + b.counts(ITEMS)).tolist() == expected


@given(plain_sessions, bounds, bounds)
def test_sessions_are_sliced_as_a_list_is(plain, start, stop):
    assert as_plain(sessions_of(plain)[start:stop]) == plain[start:stop]


@given(plain_sessions, item_sets)
def test_without_drops_hidden_items_and_keeps_a_prefix_and_a_target_in_each_session(plain, hidden):
    expected = []
    for items, first in plain:
        kept = [item for item in items if item not in hidden]
        kept_before_target = sum(item not in hidden for item in items[:first])
        if len(kept) > 1:
            expected.append((kept, min(max(kept_before_target, 1), len(kept) - 1)))
    assert as_plain(sessions_of(plain).without(mask_of(hidden))) == expected


@given(plain_sessions, plain_sessions, item_sets)
def test_without_distributes_over_adding(first, second, hidden):
    a, b = map(sessions_of, (first, second))
    mask = mask_of(hidden)
    assert as_plain((a + b).without(mask)) == as_plain(a.without(mask) + b.without(mask))


@given(plain_sessions)
def test_examples_are_the_prefixes_from_each_sessions_first_target(plain):
    assert with_targets(sessions_of(plain).examples()) == plain_examples(plain)


@given(plain_sessions, st.data())
def test_every_prefix_ignores_first_targets_and_follows_the_order(plain, data):
    order = data.draw(st.permutations(range(len(plain))))
    found = sessions_of(plain).every_prefix(np.array(order, dtype=np.int64))
    assert with_targets(found) == plain_examples([(plain[row][0], 1) for row in order])


@given(plain_sessions, st.none() | st.integers(1, 6))
def test_entries_are_each_prefixs_newest_items_with_their_ages(plain, newest):
    kept = [items[-newest:] if newest else items for items, _ in plain_examples(plain)]
    expected = [(row, item, len(items) - 1 - at) for row, items in enumerate(kept) for at, item in enumerate(items)]
    assert list(zip(*sessions_of(plain).examples().entries(newest), strict=True)) == expected


@given(item_lists, bounds, bounds, st.data())
def test_prefixes_are_chosen_by_a_slice_a_mask_or_rows(lists, start, stop, data):
    prefixes = Prefixes.of(lists)
    order = data.draw(st.permutations(range(len(lists))))
    assert as_lists(prefixes[start:stop]) == lists[start:stop]
    assert as_lists(prefixes[prefixes.lengths > 2]) == [items for items in lists if len(items) > 2]
    assert as_lists(prefixes[np.array(order, dtype=np.int64)]) == [lists[row] for row in order]


@given(plain_sessions, st.integers(1, 10))
def test_chunks_hold_every_example_once_and_only_the_last_is_short(plain, size):
    chunks = [with_targets(chunk) for chunk in sessions_of(plain).examples().chunks(size)]
    assert list(chain(*chunks)) == plain_examples(plain)
    assert all(len(chunk) == size for chunk in chunks[:-1])
    assert all(0 < len(chunk) <= size for chunk in chunks)


@given(plain_sessions, st.integers(0, 30), st.integers(0, 2**32))
def test_a_sample_is_a_seeded_subsequence_without_repeats(plain, size, seed):
    examples = sessions_of(plain).examples()
    sample = examples.sample(size, seed)
    by_end = dict(zip(examples.ends.tolist(), plain_examples(plain), strict=True))  # no two examples share an end
    ends = sample.ends.tolist()
    assert len(sample) == min(size, len(by_end))
    assert ends == sorted(set(ends)) == examples.sample(size, seed).ends.tolist()
    assert with_targets(sample) == [by_end[end] for end in ends]


def test_samples_with_different_seeds_reach_every_prefix():
    prefixes = Prefixes.of([[item] for item in range(ITEMS)])
    assert {as_lists(prefixes.sample(1, seed))[0][0] for seed in range(100)} == set(range(ITEMS))
