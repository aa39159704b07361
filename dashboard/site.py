"""What every page and route works on."""

from dataclasses import dataclass

from qa_monitor.settings import Settings
from qa_monitor.store.database import Database


@dataclass(frozen=True)
class Site:
    settings: Settings
    db: Database
