"""The private results store: one SQLite file, with one writer and any number of readers."""

from arena.tournament.store.database import is_locked
from arena.tournament.store.reader import Store, StoredFault, StoredGame, read_store
from arena.tournament.store.writer import WritableStore, write_store

__all__ = [
    "Store",
    "StoredFault",
    "StoredGame",
    "WritableStore",
    "is_locked",
    "read_store",
    "write_store",
]
