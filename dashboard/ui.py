"""The pages' building blocks.

Streamlit reads nearly every string as Markdown, which no escaping fully switches off. So text from a header or a user
goes only through these functions, or into a drop-down's options, an input's value or a chart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import altair as alt
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from qa_monitor.dashboard.templating import render
from qa_monitor.errors import InputError

Tone = Literal["good", "warn", "bad", "info", "quiet"]


def show(template: str, /, **values: Any) -> None:
    st.html(str(render(template, **values)))


def title(text: str, note: object = "") -> None:
    _put('<div class="qa-title"><h1>{}</h1><p>{}</p></div>', text, note)


def heading(text: str, note: object = "") -> None:
    _put('<div class="qa-heading"><h2>{}</h2><p>{}</p></div>', text, note)


def text(words: object, *, quiet: bool = False) -> None:
    _put('<p class="qa-text {}">{}</p>', "qa-quiet" if quiet else "", words)


def notice(words: object, tone: Tone = "info") -> None:
    _put('<div class="qa-notice qa-{}" role="status"><span>{}</span></div>', tone, words)


def table(rows: Sequence[Mapping[str, object]], *, empty: str = "None.") -> None:
    """The keys are the headings."""
    if rows:
        show("table", rows=rows)
    else:
        text(empty, quiet=True)


def facts(values: Mapping[str, object]) -> None:
    show("facts", values=values, large=False)


def tiles(values: Mapping[str, object]) -> None:
    """A page's headline numbers."""
    show("facts", values=values, large=True)


def link(words: object, href: str) -> Markup:
    """To another page of the dashboard, without loading it afresh."""
    return Markup('<a class="qa-link" href="{}">{}</a>').format(href, words)


def download(words: object, href: str) -> Markup:
    return Markup('<a class="qa-download" href="{}" download>{}</a>').format(href, words)


def badge(words: object, tone: Tone) -> Markup:
    """Each tone has a sign of its own, so colour never carries the meaning alone."""
    return Markup('<span class="qa-badge qa-{}">{}</span>').format(tone, words)


def quiet(words: object) -> Markup:
    return Markup('<span class="qa-aside">{}</span>').format(words)


def joined(parts: Sequence[str], between: str = " ") -> Markup:
    return Markup(between).join(parts)


def chart(drawing: Any, link: Callable[[dict[str, Any]], str] | None = None) -> None:
    """An Altair chart. With `link`, a click on a mark that has a tooltip goes to the address for its record."""
    if link:
        drawing.data["href"] = [link(record) for record in drawing.data.to_dict("records")]
        for layer in drawing.layer:
            if layer.data is alt.Undefined and layer.encoding["tooltip"] is not alt.Undefined:
                layer.encoding["href"] = alt.Href("href:N")
    st.altair_chart(
        drawing.configure(
            axis={"labelFlush": False}, axisTemporal={"labelSeparation": 14}, legend={"gradientLength": 70}
        ),
        width="stretch",
    )


@contextmanager
def mistakes() -> Iterator[None]:
    """Shows an `InputError` here, and lets the rest of the page follow."""
    try:
        yield
    except InputError as error:
        notice(str(error), "bad")


def row() -> DeltaGenerator:
    """One item of a list, with its buttons beside it."""
    return st.container(border=True, horizontal=True, wrap=False, vertical_alignment="center")


def popover(label: str, key: str, icon: str | None = None) -> DeltaGenerator:
    """It shuts on `done`, rather than stay open over whichever item takes this one's place."""
    return st.popover(label, icon=icon, key=_until_done(f"popover-{key}"))


@contextmanager
def form(key: str) -> Iterator[None]:
    """Fields side by side, with any mistake below them. What was typed stays until `done`."""
    with (
        st.form(_until_done(key)),
        mistakes(),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        yield


def done(message: str) -> None:
    """Draws the page again after a change, and says what happened. The message is Markdown."""
    st.session_state["done"] = message
    st.session_state["changes"] = st.session_state.get("changes", 0) + 1
    st.rerun()


def _until_done(key: str) -> str:
    return f"{key}-{st.session_state.get('changes', 0)}"


def _put(html: str, *values: object) -> None:
    st.html(str(Markup(html).format(*values)))
