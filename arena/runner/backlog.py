"""The games still to be played. Tables are listed, and their games only counted."""

from collections.abc import Iterator
from dataclasses import dataclass

from arena.formats.round_robin import Members, Plan
from arena.storage.results import Store


@dataclass(slots=True, eq=False)
class TableQueue:
    """The numbers of one table's unstarted games: those in `gaps`, and all from `next` up."""

    variant: str
    members: Members
    games: int
    paired: bool = False
    next: int = 0
    gaps: list[int] | None = None

    @property
    def started(self) -> int:
        return self.next - len(self.gaps or ())

    @property
    def level(self) -> int:
        """How far on it is. A begun paired deal goes first, since it is stored only when whole."""
        if not self.paired:
            return self.started
        deals, begun = divmod(self.started, len(self.members))
        return 2 * deals - bool(begun)

    @property
    def left(self) -> int:
        return self.games - self.started

    def take(self) -> int:
        if self.gaps:
            return self.gaps.pop()
        self.next += 1
        return self.next - 1

    def put_back(self, *numbers: int) -> None:
        self.gaps = self.gaps or []
        self.gaps += numbers


def backlog(plan: Plan, store: Store) -> list[TableQueue]:
    return [queue for variant in plan.variants for queue in _queues(plan, variant, store)]


def _queues(plan: Plan, variant: str, store: Store) -> Iterator[TableQueue]:
    games, paired = plan.variants[variant].games, plan.deals == "paired"
    queues = {
        members: TableQueue(variant, members, games, paired) for members in plan.tables(variant)
    }
    for members, number in store.played_numbers(variant):
        if number < games and (queue := queues.get(members)):
            if number > queue.next:
                queue.put_back(*range(queue.next, number))
            queue.next = number + 1
    return (queue for queue in queues.values() if queue.left)
