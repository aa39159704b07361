"""Importing this package puts every table into `Base.metadata`."""

from qa_monitor.store.tables import access, alerts, exams, pacs, phantoms, reports, reviews, site, spectral, tallies  # noqa: F401
