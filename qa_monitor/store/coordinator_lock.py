"""The lock that leaves a site with one coordinator. It is freed when its holder is gone, however that went."""

from contextlib import suppress

from filelock import FileLock, Timeout
from sqlalchemy import Connection, text

from qa_monitor.settings import Settings
from qa_monitor.store.database import Database, DatabaseUnavailable

_ADVISORY_KEY = 0x51414D02
# So that the server notices within a minute when the holder's machine has vanished.
_KEEPALIVES = {"tcp_keepalives_idle": 30, "tcp_keepalives_interval": 10, "tcp_keepalives_count": 3}


class CoordinatorLock:
    """An advisory lock on a PostgreSQL connection of its own, or a locked file beside an SQLite database."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._file = FileLock(settings.data_dir / "coordinator.lock", blocking=False, thread_local=False)
        self._connection: Connection | None = None

    def hold(self) -> bool:
        """Takes the lock if it is free, and says whether it is ours now."""
        try:
            return self._hold_file() if self._db.is_sqlite else self._hold_advisory()
        except (Timeout, *DatabaseUnavailable):
            self.release()
            return False

    def release(self) -> None:
        self._file.release(force=True)
        if self._connection:
            with suppress(*DatabaseUnavailable):
                self._connection.invalidate()
                self._connection.close()
            self._connection = None

    def _hold_file(self) -> bool:
        if not self._file.is_locked:
            self._file.acquire()
        return True

    def _hold_advisory(self) -> bool:
        if self._connection:
            self._connection.execute(text("SELECT 1"))
            return True
        self._connection = self._db.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        for name, value in _KEEPALIVES.items():
            self._connection.execute(text(f"SET {name} = {value}"))
        if not self._connection.scalar(text(f"SELECT pg_try_advisory_lock({_ADVISORY_KEY})")):
            self.release()
        return self._connection is not None
