"""Importing this package puts every table into `Base.metadata`."""

from qa_monitor.store.tables import exams, site  # noqa: F401
