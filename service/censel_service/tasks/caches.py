"""What a worker keeps between calls, until it has been idle for a while."""

from collections.abc import Callable
from typing import Generic, TypeVar

from censel.data.table import Table
from censel.plan import Plan
from censel.schema import Schema

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps the latest item whatever its size, and earlier ones while they all fit."""

    def __init__(self, most_bytes: int = 2**27, most_items: int = 16) -> None:
        self._most_bytes = most_bytes
        self._most_items = most_items
        self._items: dict[str, tuple[T, int]] = {}

    def get(self, key: str, size: int, load: Callable[[], T]) -> T:
        if not (entry := self._items.get(key)):
            held = [held_size for _, held_size in list(self._items.values())]
            if len(held) >= self._most_items or sum(held) + size > self._most_bytes:
                self.clear()
            entry = self._items[key] = (load(), size)
        return entry[0]

    def clear(self) -> None:
        self._items.clear()


tables: Cache[Table] = Cache()
plans: Cache[Plan[Schema]] = Cache()


def clear() -> None:
    tables.clear()
    plans.clear()
