"""All that `blend` counts in its training sessions."""

from dataclasses import dataclass
from typing import Self

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.device import best_device
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.cooccurrence import Cooccurrence
from windowshop.models.recommenders.blend.habits import Habits, Profile


@dataclass(frozen=True)
class Counts:
    sessions: Cooccurrence
    baskets: Cooccurrence  # the same, unless the log tells views from carts and orders
    habits: Habits | None  # None without a timeline

    @classmethod
    def of(cls, sessions: Sessions, catalogue: Catalogue, profile: Profile | None) -> Self:
        counted = Cooccurrence.of(sessions, catalogue.categories, best_device())
        baskets = sessions.baskets() or sessions
        of_baskets = counted if baskets is sessions else Cooccurrence.of(baskets, catalogue.categories, best_device())
        return cls(counted, of_baskets, Habits.of(sessions, len(catalogue), profile) if profile else None)

    def state(self) -> State:
        state = prefixed("cooccurrence", self.sessions.state())
        if self.baskets is not self.sessions:
            state |= prefixed("baskets", self.baskets.state())
        return state | prefixed("habits", self.habits.state() if self.habits else {})

    @classmethod
    def restore(cls, state: State, size: int) -> Self:
        """For a catalogue of `size` items, which may have grown since."""
        sessions = Cooccurrence.restore(part("cooccurrence", state), size, best_device())
        baskets = part("baskets", state)
        habits = part("habits", state)
        return cls(
            sessions,
            Cooccurrence.restore(baskets, size, best_device()) if baskets else sessions,
            Habits.restore(habits, size) if habits else None,
        )


def prefixed(name: str, state: State) -> State:
    return {f"{name}.{key}": array for key, array in state.items()}


def part(name: str, state: State) -> State:
    """The reverse of `prefixed`."""
    return {key.removeprefix(f"{name}."): array for key, array in state.items() if key.startswith(f"{name}.")}
