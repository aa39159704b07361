import pytest

from tests.receive.doc_tables import PAGES, current


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tables_are_current(page):
    assert page.read_text() == current(page), "run: python -m tests.receive.doc_tables"
