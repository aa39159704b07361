"""Made-up exams that are pushed to the running service, as a scanner would push them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pynetdicom import AE

from qa_monitor.artefacts.results import Artefact
from qa_monitor.clock import utc_now, wall_clock
from qa_monitor.demo import faults, story
from qa_monitor.demo.anatomy import SIDE
from qa_monitor.demo.story import DAILY_WATER, ROOMS, Protocol, Room
from qa_monitor.dicom.plain import plain_image
from qa_monitor.settings import Settings

log = logging.getLogger(__name__)

_SLICES = 6
_QUICK_EXAMS, _QUICK_SECONDS, _USUAL_SECONDS = 8, 5, 300
"""A few come at once, to be seen arriving. The rest come slowly enough not to swamp the history."""


@contextmanager
def pushing(settings: Settings, port: int) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_push_until, args=(stop, settings, port), name="demo scanners", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=2)


def exam_images(
    room: Room, protocol: Protocol, present: Artefact | None, acquired: datetime, rng: np.random.Generator
) -> list[Dataset]:
    region, patient = protocol.region, int(rng.integers(2**31))
    elements = _exam_elements(room, protocol.name, acquired) | {
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesDescription": f"{protocol.name} {story.THICKNESS_MM} mm",
        "KVP": story.KVP,
        "CTDIvol": protocol.ctdi_vol_mgy,
        "ConvolutionKernel": protocol.kernel,
        "SliceThickness": story.THICKNESS_MM,
        "TotalCollimationWidth": story.COLLIMATION_MM,
    }
    images = []
    for number in range(_SLICES):
        hu = region.slice(patient, number / _SLICES, rng, story.noise(room, day=0))
        hu += faults.ring(region.field_mm, story.ring_hu(room, day=0))
        if present:
            hu += faults.error_hu(present, hu, region.field_mm, rng)
        location_mm = number * story.THICKNESS_MM
        centre = {"DataCollectionCenterPatient": [0.0, 0.0, float(location_mm)], "InstanceNumber": number + 1}
        images.append(plain_image(hu, region.field_mm / SIDE, location_mm, **elements, **centre))
    return images


def _push_until(stop: threading.Event, settings: Settings, port: int) -> None:
    rng, phantom_day = np.random.default_rng(), None
    for number in count():
        now, room = wall_clock(utc_now(), settings.time_zone), ROOMS[number % len(ROOMS)]
        protocol = list(room.exams_a_day)[rng.integers(len(room.exams_a_day))]
        present = next((a for a, rate in story.true_rates(protocol, day=0).items() if rng.random() < rate), None)
        _push(exam_images(room, protocol, present, now, rng), settings, port)
        if number >= _QUICK_EXAMS and phantom_day != now.date():
            phantom_day = now.date()
            for each in ROOMS:
                _push(exam_images(each, DAILY_WATER, None, now, rng), settings, port)
        if stop.wait(_QUICK_SECONDS if number < _QUICK_EXAMS else _USUAL_SECONDS):
            return


def _push(images: list[Dataset], settings: Settings, port: int) -> None:
    scanner = AE("DEMO_SCANNER")
    scanner.add_requested_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.dicom_host, settings.dicom_host)
    association = scanner.associate(host, port, ae_title=settings.ae_title)
    for image in images:
        if not association.is_established:
            log.warning("The demo's scanner could not send its exam.")
            return
        association.send_c_store(image)
    association.release()


def _exam_elements(room: Room, protocol_name: str, acquired: datetime) -> dict[str, Any]:
    scanner, day, clock = room.scanner, f"{acquired:%Y%m%d}", f"{acquired:%H%M%S}"
    return {
        "PatientName": "Made-up^Patient",
        "PatientID": "MADE-UP",
        "PatientPosition": "HFS",
        "StudyInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "StudyDate": day,
        "StudyTime": clock,
        "AcquisitionDate": day,
        "AcquisitionTime": clock,
        "ProtocolName": protocol_name,
        "Manufacturer": scanner.maker,
        "ManufacturerModelName": scanner.model,
        "DeviceSerialNumber": scanner.serial,
        "StationName": scanner.station,
        "SoftwareVersions": scanner.software,
    }
