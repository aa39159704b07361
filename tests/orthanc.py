"""A real PACS, with its data in a folder of its own."""

import json
import os
import subprocess
from contextlib import contextmanager

from tests.support import eventually, free_port, program

AE_TITLE = "ORTHANC"
NO_DELAY = {"TCP_NODELAY": "1"}


def storescu(port, *arguments, called=AE_TITLE):
    """Start dcmtk's sender. Folders among the arguments are sent whole."""
    command = [program("storescu"), "-aec", called, "--scan-directories", "127.0.0.1", str(port), *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | NO_DELAY)


def answers_echo(port):
    command = [program("echoscu"), "-aec", AE_TITLE, "-aet", "STORESCU", "127.0.0.1", str(port)]
    return subprocess.run(command, capture_output=True, env=os.environ | NO_DELAY).returncode == 0


@contextmanager
def orthanc(folder, destination_port=1, port=None, **configuration):
    """Yields its DICOM port. It deals only with two AE titles on loopback, and sends to QA_MONITOR's given port."""
    port = port or free_port()
    folder.mkdir(parents=True, exist_ok=True)
    configuration = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "HttpServerEnabled": False,
        "DicomAet": AE_TITLE,
        "DicomPort": port,
        "DicomCheckCalledAet": True,
        "DicomCheckModalityHost": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DicomModalities": {
            "monitor": ["QA_MONITOR", "127.0.0.1", destination_port],
            "scanner": ["STORESCU", "127.0.0.1", 1],
        },
    } | configuration
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    command = [program("Orthanc"), f"--logfile={folder / 'orthanc.log'}", folder / "orthanc.json"]
    with subprocess.Popen(command, env=os.environ | NO_DELAY) as process:
        try:
            eventually(lambda: answers_echo(port))
            yield port
        finally:
            process.kill()
