import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import chromium

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
