"""Series with made-up results, stored by the real path."""

from qa_monitor.artefacts.results import Artefact, Finding, Measures, StackResult
from qa_monitor.dicom.plan import plan
from qa_monitor.store.results import save_series
from tests.ct import ct_series, write


def store_series(db, folder, flagged=(), **elements):
    """Gives the exam's id."""
    files = write(folder, ct_series(2, size=64, **elements))
    (stack,) = plan(files).stacks
    findings = {artefact: Finding(0.5, artefact in flagged, (), 0, None) for artefact in Artefact}
    result = StackResult("1", 2, findings, Measures(), False, None, None, None, ())
    with db.write() as session:
        return save_series(session, stack.key, files, [(stack, result)], [])[0].exam_id
