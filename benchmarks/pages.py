"""Each page and API call with a million exams stored, beside the same with 100,000.

A page is timed in Chromium, from the click on a link until its last chart or image is drawn.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from playwright.sync_api import Browser, Page

from benchmarks import Row
from benchmarks.site import fill
from qa_monitor.demo.anatomy import HEAD
from qa_monitor.settings import Settings
from qa_monitor.store.database import Database, open_database
from qa_monitor.store.reviews import queue
from tests import ct
from tests.dashboard.browser import chromium, drawn, follow, new_page
from tests.running import Service

SMALL, LARGE = 100_000, 1_000_000
REPEATS = 5
PAGES = {
    "Overview": "/overview",
    "Prevalence": "/prevalence",
    "Review": "/review",
    "Exams": "/exams",
    "Exams, a filter that nothing matches": "/exams?only=on_hold",
    "Exams, by study UID": "/exams?study=2.25.777",
    "Exams, one with its images": "/exams?exam={exam_id}",
    "Scanner, trends": "/scanner",
    "Scanner, phantom": "/scanner?view=phantom",
    "Scanner, ring fingerprint": "/scanner?view=ring-fingerprint",
    "Spectral": "/spectral",
    "Reports": "/reports",
    "Settings": "/settings",
}
CALLS = ["/api/prevalence", "/api/exams", "/api/alerts", "/metrics"]


def run(scratch: Path) -> Iterator[Row]:
    small, large = (dict(_seconds(scratch / str(exams), exams)) for exams in (SMALL, LARGE))
    for path, seconds in large.items():
        yield Row(f"{path}: {LARGE:,} exams", seconds, f"{SMALL:,} exams", small[path], "s", "under 1 s, at most 2×")


def _seconds(folder: Path, exams: int) -> Iterator[tuple[str, float]]:
    db = open_database(Settings(data_dir=folder / "data"))
    fill(db, exams)
    service = Service(folder / "data", "--role", "web", weekly_reviews=0)
    exam_id = _give_images_to_next_review(db, service, folder / "images")
    with service, chromium() as browser:
        base_url = f"http://127.0.0.1:{service.web_port}"
        yield "Overview, in a browser with an empty cache", _median(partial(_first_load_seconds, browser, base_url))
        page = new_page(browser, base_url)
        page.goto("/")
        drawn(page)
        for name, address in PAGES.items():
            yield name, _median(partial(_page_seconds, page, address.format(exam_id=exam_id)))
        for path in CALLS:
            yield path, _median(partial(_call_seconds, base_url + path))


def _give_images_to_next_review(db: Database, service: Service, folder: Path) -> int:
    with db.read() as session:
        exam = queue(session)[0]
    pixels = [HEAD.slice(0, k / 15, np.random.default_rng(k)) for k in range(15)]
    study = {"StudyInstanceUID": exam.study_uid, "AcquisitionDate": f"{exam.acquired:%Y%m%d}"}
    unnamed = dict.fromkeys(["ManufacturerModelName", "DeviceSerialNumber", "StationName"])
    ct.write(folder, ct.ct_series(pixels=pixels, Manufacturer=exam.scanner.label, **study, **unnamed))
    service.command("import", folder)
    return exam.id


def _median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(REPEATS))


def _first_load_seconds(browser: Browser, base_url: str) -> float:
    with new_page(browser, base_url) as page:
        start = time.perf_counter()
        page.goto("/")
        drawn(page)
        return time.perf_counter() - start


def _page_seconds(page: Page, address: str) -> float:
    title = address[1:].partition("?")[0].capitalize()
    other = "Reports" if title == "Settings" else "Settings"
    follow(page, f"/{other.lower()}")
    drawn(page, other)
    start = time.perf_counter()
    follow(page, address)
    drawn(page, title)
    seconds = time.perf_counter() - start
    if page.get_by_text("This page failed").count():
        raise RuntimeError(f"{address} failed")
    return seconds


def _call_seconds(address: str) -> float:
    start = time.perf_counter()
    with urlopen(address) as answer:
        answer.read()
    return time.perf_counter() - start
