import json
import subprocess
import sys

import pytest

from tests.ct import WATER_HU, ct_series, write
from tests.support import qa_monitor


def test_analyze_prints_the_contracts_json_and_stores_nothing(tmp_path):
    write(tmp_path / "in", ct_series(3, SeriesInstanceUID="1.2.3"))
    (tmp_path / "in" / "empty").touch()
    result = json.loads(qa_monitor("analyze", tmp_path / "in", "--json", "--data-dir", tmp_path / "data").stdout)
    (stack,) = result["stacks"]
    about = {"series_uid": "1.2.3", "scanner": "Acme Helix #7", "acquired": "2026-03-02T08:17:30", "slices": 3}
    assert about.items() <= stack.items()
    assert [finding["flagged"] for finding in stack["artefacts"].values()] == [False] * 6
    assert stack["measures"]["water_hu"] == pytest.approx(WATER_HU, abs=1)
    assert [entry["reason"] for entry in result["not_assessed"]] == ["empty: not a DICOM file"]
    assert not (tmp_path / "data").exists()


def test_analyze_shows_a_header_as_text(tmp_path):
    write(tmp_path, ct_series(1, size=64, ProtocolName="[red]Head\x1b[2J"))
    assert "[red]Head" in (shown := qa_monitor("analyze", tmp_path).stdout)
    assert "\x1b" not in shown


def test_a_missing_path_is_named_in_one_line(tmp_path):
    refused = qa_monitor("analyze", tmp_path / "nowhere", check=False)
    assert (refused.returncode, refused.stderr) == (1, f"qa-monitor: {tmp_path}/nowhere: no such file or folder\n")


def test_import_needs_no_service_and_counts_an_image_once(tmp_path):
    write(tmp_path / "in", ct_series(3, size=64))
    for _ in range(2):
        qa_monitor("import", tmp_path / "in", "--data-dir", tmp_path / "data")
    status = json.loads(qa_monitor("status", "--json", "--data-dir", tmp_path / "data").stdout)
    assert status == {"images": 3, "series": {"waiting": 0, "done": 1, "failed": 0}}


def test_the_command_line_loads_nothing_heavy_before_a_command_runs():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, qa_monitor.cli; print(*sys.modules)"], text=True
    )
    assert not {"numpy", "pydicom", "pydantic", "sqlalchemy"} & set(loaded.split())
