import re
import shlex

import pytest
from typer.main import get_command

from qa_monitor.cli import app
from tests.doc_tables import DOCS, PAGES, current

ALL_PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_tables_are_current(page):
    assert page.read_text() == current(page), "run: python -m tests.doc_tables"


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_commands_and_flags_in_examples_exist():
    lines = [
        line for page in ALL_PAGES for line in re.findall(r"^qa-monitor ([a-z].*)", page.read_text(), re.MULTILINE)
    ]
    assert lines
    for line in lines:
        command, words = get_command(app), shlex.split(line.removesuffix("\\"), comments=True)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags, line
