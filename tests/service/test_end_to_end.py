import csv
import io
import os
import signal
import socket
import stat

import pytest
from pydicom import uid

from tests.ct import ct_series, enhanced_ct, write
from tests.running import Service
from tests.support import eventually, free_port

PATIENT = {"PatientName": "Quillfeather^Zebedee", "PatientID": "P99817265", "AccessionNumber": "A55443322"}
TYPED = "=Chest Quillfeather P99817265 A55443322 17.04.1953"


@pytest.fixture(scope="module")
def exam():
    shared = PATIENT | {"PatientBirthDate": "19530417", "StudyInstanceUID": "1.2.3", "ProtocolName": TYPED, "size": 128}
    passes = [ct_series(3, SeriesInstanceUID="1.2.3.1", AcquisitionNumber=number, **shared) for number in (1, 2)]
    localizer = ct_series(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID="1.2.3.1", **shared)
    screen = ct_series(1, SOPClassUID=uid.SecondaryCaptureImageStorage, SeriesDescription=TYPED, **shared)
    damaged = ct_series(3, SeriesDescription=TYPED, **shared)
    damaged[0].PixelData = damaged[0].PixelData[:1000]
    return [*passes[0], *passes[1], *localizer, *screen, *damaged, enhanced_ct(ct_series(4, **shared))]


@pytest.fixture(scope="module")
def service(tmp_path_factory, exam):
    with Service(tmp_path_factory.mktemp("site") / "data") as running:
        assert len(running.push(exam + exam[:2])) == len(exam) + 2
        running.settled()
        yield running


def test_each_pushed_image_is_counted_once(service, exam):
    assert service.settled() == {"images": len(exam), "series": {"waiting": 0, "done": 4, "failed": 0}}
    assert f"127.0.0.1:{service.dicom_port}" in service.log
    assert f":{service.web_port}" in service.log


def test_a_push_gives_what_analyze_gives(service, exam, tmp_path):
    write(tmp_path, exam)
    analysed, stored = service.json("analyze", tmp_path, "--json"), service.json("export", "--format", "json")
    assert sorted(stack["slices"] for stack in analysed["stacks"]) == [2, 3, 3, 4]
    assert len(stored["stacks"]) == 4
    for stack in analysed["stacks"]:
        assert any(stack.items() <= kept.items() for kept in stored["stacks"])
    for result in (analysed, stored):
        assert sorted(entry["reason"].split(".dcm is ")[-1] for entry in result["not_assessed"]) == [
            "damaged: its pixel data is cut short",
            "localizer",
            "not a CT image (Secondary Capture Image)",
        ]


def test_a_header_stays_text_in_a_spreadsheet(service):
    rows = list(csv.DictReader(io.StringIO(service.command("export", "--format", "csv").stdout)))
    assert [row["protocol"] for row in rows] == ["'=Chest"] * 4


def test_the_patient_is_named_nowhere_but_in_the_originals(service):
    files = [path for path in service.data_dir.rglob("*") if path.is_file()]
    kept = b"".join(path.read_bytes() for path in files if path.suffix != ".dcm") + service.log.encode()
    for identifier in ["Quillfeather", "Zebedee", "P99817265", "A55443322", "17.04.1953", "19530417"]:
        assert identifier.encode() not in kept
    assert not any(uid.SecondaryCaptureImageStorage.encode() in p.read_bytes() for p in files if p.suffix == ".dcm")
    assert stat.S_IMODE(service.data_dir.stat().st_mode) == 0o700


def test_the_web_port_answers(service):
    assert service.get("/health")
    assert isinstance(service.get("/api/prevalence"), list)


def test_a_second_service_on_the_same_data_is_refused_in_one_line(service):
    refused = service.command("serve", "--dicom-port", free_port(), "--web-port", free_port(), check=False)
    assert refused.returncode == 1
    assert refused.stderr.splitlines() == [f"qa-monitor: A service is already running on {service.data_dir}."]


@pytest.mark.parametrize("taken", ["--dicom-port", "--web-port"])
def test_a_port_in_use_is_refused_in_one_line(service, tmp_path, taken):
    ports = {"--dicom-port": free_port(), "--web-port": free_port(), taken: service.web_port}
    refused = service.command("serve", "--data-dir", tmp_path, *sum(ports.items(), ()), check=False)
    (line,) = refused.stderr.splitlines()
    assert refused.returncode == 1
    assert str(service.web_port) in line


def test_import_beside_a_running_service_does_not_wait_out_the_quiet_period(tmp_path):
    write(tmp_path / "in", ct_series(2, size=64))
    (tmp_path / "in" / "notes.txt").write_text("not an image")
    with Service(tmp_path / "data", "--role", "coordinator", quiet_seconds=3600) as service:
        eventually(lambda: "This is the coordinator" in service.log)
        assert "notes.txt" in service.command("import", tmp_path / "in").stderr
        assert service.json("status", "--json")["series"]["done"] == 1
        assert "2 slices analysed" in service.log


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM"])
def test_a_signal_stops_every_process_cleanly(tmp_path, how):
    with Service(tmp_path / "data") as service:
        service.push(ct_series(2, size=64))
        service.settled()
        if how == "Ctrl-C":
            os.killpg(service.process.pid, signal.SIGINT)
        else:
            service.process.terminate()
        assert service.process.wait(60) == 0
        assert "Traceback" not in service.log
        for port in (service.dicom_port, service.web_port):
            socket.create_server(("127.0.0.1", port)).close()
