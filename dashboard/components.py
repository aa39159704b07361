"""The two parts of a page that run in the browser: the image viewer and the verdict form."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import streamlit as st
from pydantic import BaseModel

from qa_monitor.artefacts.results import Artefact
from qa_monitor.artefacts.review_images import WINDOWS
from qa_monitor.dashboard import frame, ui, words
from qa_monitor.dashboard.templating import ASSETS
from qa_monitor.store import reviews
from qa_monitor.store.roles import Role
from qa_monitor.store.selection import USUALLY_EXPECTED, artefacts_in
from qa_monitor.store.tables.exams import ExamRow, StackRow


class _Answer(BaseModel):
    action: Literal["save", "skip", "undo"]
    present: set[Artefact]
    expected: set[Artefact]
    comment: str


def viewer(stacks: Sequence[StackRow]) -> None:
    """Opens on the worst slice of the class that scored highest."""
    stacks = [stack for stack in stacks if stack.review_images_from]
    if not stacks:
        ui.notice("No images are kept: they have expired, or may hold burned-in text. Find the study in the PACS.")
        return
    classes = sorted((_worst(artefact, stacks) for artefact in Artefact), key=_rank, reverse=True)
    data = {
        "stacks": [{"id": stack.id, "name": stack.description, "slices": stack.slices} for stack in stacks],
        "classes": classes,
        "heat": classes[0]["flagged"],
        "windows": WINDOWS,
        "first_window": "Narrow" if stacks[0].is_phantom else "Soft tissue",
    }
    _component("viewer")(key="viewer-" + "-".join(stack.key for stack in stacks), data=data)


def verdict(exam: ExamRow, review: reviews.Review | None, *, undo_exam_id: int | None, can_skip: bool = False) -> None:
    """Starts from the review, or else from the model's flags."""
    flagged = artefacts_in(exam.flags)
    present, expected = (review.present, review.expected) if review else (flagged, USUALLY_EXPECTED)
    data = {
        "classes": [
            {"name": a, "label": a.label, "flagged": a in flagged, "present": a in present, "expected": a in expected}
            for a in Artefact
        ],
        "comment": review.comment if review else "",
        "longest_comment": reviews.MAX_COMMENT,
        "can_skip": can_skip,
        "can_undo": undo_exam_id is not None,
    }
    # Each answer gets a new form, so a key that is pressed twice has nothing to act on.
    key = f"verdict-{exam.id}-{st.session_state.get('answers', 0)}"
    _component("verdict")(key=key, data=data, on_answer_change=partial(_answer, key, exam.id, undo_exam_id))


def skipped() -> list[int]:
    """The exams that this visitor has passed over, in that order."""
    return st.session_state.setdefault("skipped", [])


def saved() -> list[int]:
    """The exams that this visitor has reviewed since opening the dashboard, in that order."""
    return st.session_state.setdefault("saved", [])


def undo(exam_id: int) -> None:
    saved()[:] = [other for other in saved() if other != exam_id]
    name = frame.visitor().name
    with frame.change(Role.REVIEWER, "undid a review", f"exam {exam_id}") as session:
        reviews.undo_review(session, exam_id, name)
    st.session_state["undone"] = exam_id


def _answer(key: str, exam_id: int, undo_exam_id: int | None) -> None:
    answer = _Answer.model_validate(st.session_state[key]["answer"])
    st.session_state["answers"] = st.session_state.get("answers", 0) + 1
    name = frame.visitor().name
    if answer.action == "skip":
        skipped().append(exam_id)
    elif answer.action == "save":
        seen = ", ".join(words.classes(answer.present)) or "no artefact"
        with frame.change(Role.REVIEWER, "reviewed", f"exam {exam_id}: {seen}") as session:
            reviews.record_review(session, exam_id, name, answer.present, answer.expected, answer.comment)
        saved().append(exam_id)
    elif undo_exam_id is not None:
        undo(undo_exam_id)


def _worst(artefact: Artefact, stacks: Sequence[StackRow]) -> dict[str, Any]:
    stack = max(stacks, key=lambda stack: _rank(stack.result.findings[artefact]))
    found = stack.result.findings[artefact]
    where = {"stack": stack.id, "slice": found["worst_slice"]}
    return {"name": artefact, "label": artefact.label, "flagged": found["flagged"], "score": found["score"], **where}


def _rank(finding: dict[str, Any]) -> tuple[bool, float]:
    return finding["flagged"], finding["score"]


def _component(name: str) -> Any:
    html, css, keys, script = (
        (ASSETS / file).read_text(encoding="utf-8")
        for file in (f"{name}.html", "components.css", "keys.js", f"{name}.js")
    )
    return st.components.v2.component(f"qa_monitor_{name}", html=html, css=css, js=keys + script)
