"""All that `blend` counts in its training sessions."""

from dataclasses import dataclass
from typing import Self

from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.cooccurrence import Cooccurrence
from windowshop.models.recommenders.blend.habits import Habits


@dataclass(frozen=True)
class Counts:
    sessions: Cooccurrence
    baskets: Cooccurrence  # the same, unless the log tells views from carts and orders
    habits: Habits | None  # None without a timeline

    def state(self) -> State:
        state = prefixed("cooccurrence", self.sessions.state())
        if self.baskets is not self.sessions:
            state |= prefixed("baskets", self.baskets.state())
        return state | prefixed("habits", self.habits.state() if self.habits else {})

    @classmethod
    def restore(cls, state: State, size: int) -> Self:
        """For a catalogue of `size` items, which may have grown since."""
        sessions = Cooccurrence.restore(part("cooccurrence", state), size)
        baskets = part("baskets", state)
        habits = part("habits", state)
        return cls(
            sessions,
            Cooccurrence.restore(baskets, size) if baskets else sessions,
            Habits.restore(habits, size) if habits else None,
        )


def prefixed(name: str, state: State) -> State:
    return {f"{name}.{key}": array for key, array in state.items()}


def part(name: str, state: State) -> State:
    """The reverse of `prefixed`."""
    return {key.removeprefix(f"{name}."): array for key, array in state.items() if key.startswith(f"{name}.")}
