from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from qa_monitor.spectral.calibration import Calibration
from qa_monitor.training.spectral.calibrate import calibrate
from tests.spectral import bench


@dataclass(frozen=True)
class Calibrated:
    folder: Path
    """Holds the manifest, its scans, calibration.json, and `patient`, which the calibration has not seen."""
    calibration: Calibration
    scans: list
    small_hu: np.ndarray
    patient_hu: np.ndarray
    patient: list


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    scans = {"small": bench.phantom(90), "large": bench.phantom([130, 115])}
    small_hu = bench.simulate(folder / "small", scans["small"], slices=2)
    bench.simulate(folder / "large", scans["large"], pose=bench.MISPLACED)
    (folder / "calibration.toml").write_text(bench.manifest_text(scans))
    calibration, found = calibrate(folder / "calibration.toml")
    (folder / "calibration.json").write_text(calibration.to_json())
    patient = bench.phantom([122, 95], bench.BEYOND_THE_RODS)
    patient_hu = bench.simulate(folder / "patient", patient, slices=3)
    return Calibrated(folder, calibration, found, small_hu, patient_hu, patient)
