"""Deleting patient data: a whole study on request, and review images by age or size."""

from datetime import timedelta

from qa_monitor.clock import utc_now
from qa_monitor.dicom.images import read_images
from qa_monitor.pipeline.spectral_retention import erase_maps
from qa_monitor.receive.limits import GB
from qa_monitor.receive.spool import Spool
from qa_monitor.settings import Settings
from qa_monitor.store import erasure
from qa_monitor.store.database import Database
from qa_monitor.store.pacs import forget_study
from qa_monitor.store.review_files import review_path


def erase_study(db: Database, settings: Settings, study_uid: str) -> int:
    """Its originals, images, maps and rows. Gives the number of series. The files go first, so it can be run again."""
    spool = Spool.of(settings)
    unanalysed = [key for key in spool.unfinished() if _belongs_to(study_uid, spool, key)]
    with db.write() as session:
        series_keys, stack_keys = erasure.keys_of_study(session, study_uid)
        keys = {*series_keys, *unanalysed}
        for key in keys:
            spool.remove(key)
        for key in stack_keys:
            review_path(settings, key).unlink(missing_ok=True)
        erase_maps(settings, study_uid)
        forget_study(session, study_uid)
        erasure.delete_study(session, study_uid)
    erasure.flush_deleted_pages(db)
    return len(keys)


def expire_review_images(db: Database, settings: Settings) -> None:
    before = utc_now() - timedelta(days=settings.review_image_days)
    with db.read() as session:
        stacks = erasure.review_images_to_drop(session, before, settings.review_max_gb * GB)
    with db.write() as session:
        for stack in stacks:
            review_path(settings, stack.key).unlink(missing_ok=True)
        erasure.note_review_images_gone(session, [stack.id for stack in stacks])


def _belongs_to(study_uid: str, spool: Spool, key: str) -> bool:
    return any(found.origin and found.origin.study_uid == study_uid for found in read_images(spool.files(key)[:3]))
