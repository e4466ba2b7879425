"""The pickled splits that papers publish, read without running anything in them."""

import pickle
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.protocols import MAX_SESSION_EVENTS

# A pickle can refer to one list many times, so a small file could stand for a vast one.
_MAX_ITEMS_PER_BYTE = 1000


@dataclass
class PublishedSession:
    items: list[int]
    first_target: int
    position: int  # of its first example in the file, from 1


@dataclass
class PublishedFile:
    sessions: list[PublishedSession]
    # In the six-list layout only: entry i is about item i + 1.
    price_levels: list[int] | None = None
    categories: list[int] | None = None


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise DataError(f"names the global {module}.{name}, which could run code, so it is refused")


def read_examples(path: Path) -> PublishedFile:
    """Read `train.txt` or `test.txt`, in SR-GNN's layout or MMSBR's."""
    content = _load(path)
    if len(content) not in (2, 6):
        raise _malformed(path, f"holds {len(content)} entries where 2 (SR-GNN's layout) or 6 (MMSBR's) are expected")
    prefixes = _sequences(content[0], path, shortest=1)
    targets = _numbers(content[-1], path)
    if len(prefixes) != len(targets):
        raise _malformed(path, f"holds {len(prefixes):,} prefixes and {len(targets):,} targets")
    examples = [
        PublishedSession([*prefix, target], len(prefix), position)
        for position, (prefix, target) in enumerate(zip(prefixes, targets, strict=True), 1)
    ]
    if len(content) == 2:
        # SR-GNN writes a session's longest prefix first; some of its successors write the shortest first.
        return PublishedFile(min(_merge(examples), _merge(examples[::-1])[::-1], key=len))

    levels = _numbers(content[3], path)
    categories = _numbers(content[4], path)
    if len(levels) != len(categories) or min(levels, default=0) < 1:
        raise _malformed(path, "does not give each item a category and a price level from 1")
    if any(not 1 <= item <= len(levels) for example in examples for item in example.items):
        raise _malformed(path, f"uses items other than the 1 to {len(levels):,} that it describes")
    return PublishedFile(examples, levels, categories)


def read_whole_sessions(path: Path) -> PublishedFile:
    """Read `all_train_seq.txt`."""
    sequences = _sequences(_load(path), path, shortest=2)
    return PublishedFile([PublishedSession(list(items), 1, position) for position, items in enumerate(sequences, 1)])


def _merge(examples: list[PublishedSession]) -> list[PublishedSession]:
    """Join each run of ever shorter prefixes into one session that stands for exactly those examples."""
    sessions: list[PublishedSession] = []
    for example in examples:
        if sessions and example.items == sessions[-1].items[: sessions[-1].first_target]:
            sessions[-1].first_target -= 1
        else:
            sessions.append(PublishedSession(example.items, example.first_target, example.position))
    return sessions


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = _PlainUnpickler(file).load()
    except DataError as error:
        raise _malformed(path, str(error)) from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise _malformed(path, f"cannot be read as a pickle ({error})") from error
    if not isinstance(content, list | tuple):
        raise _malformed(path, f"holds a {type(content).__name__} where lists are expected")
    return content


def _sequences(value: Any, path: Path, shortest: int) -> list[list[int]]:
    if not isinstance(value, list | tuple) or not set(map(type, value)) <= {list, tuple}:
        raise _malformed(path, "does not hold its sessions as lists")
    for position, items in enumerate(value, 1):
        if not shortest <= len(items) <= MAX_SESSION_EVENTS:
            allowed = f"{shortest} to {MAX_SESSION_EVENTS:,}"
            raise _malformed(path, f"has {len(items):,} items in entry {position:,}, where {allowed} are allowed")
    if sum(map(len, value)) > _MAX_ITEMS_PER_BYTE * path.stat().st_size:
        raise _malformed(path, f"unpacks to more than {_MAX_ITEMS_PER_BYTE:,} items for each of its bytes")
    _numbers(list(chain.from_iterable(value)), path)
    return list(value)


def _numbers(value: Any, path: Path) -> list[int]:
    if not isinstance(value, list | tuple) or not set(map(type, value)) <= {int}:
        raise _malformed(path, "holds something other than whole numbers where IDs are expected")
    if value and not 0 <= min(value) <= max(value) < 2**63:
        raise _malformed(path, "holds a negative ID, or one that does not fit 64 bits")
    return list(value)


def _malformed(path: Path, problem: str) -> DataError:
    return DataError(f"{path} {problem}. Use the file as published, or save it again as plain lists of integers.")
