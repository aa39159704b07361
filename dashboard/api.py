"""The read-only JSON API."""

from fastapi import FastAPI

from qa_monitor import __version__
from qa_monitor.dashboard.site import Site


def api_app(site: Site) -> FastAPI:
    return FastAPI(title="QA Monitor", version=__version__, docs_url=None, redoc_url=None)
