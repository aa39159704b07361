"""The whole `vma` command, beside the bare forward pass of the published network in torch."""

import time
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks import Row, best_seconds
from qa_monitor.demo import spectral
from qa_monitor.spectral.methods.fcnn import PATCH, WIDTHS
from tests import ct
from tests.support import QA_MONITOR

SLICES, SIDE, CHANNELS, ENERGIES_KEV = 200, 512, 2, (40, 70, 100)


def run(scratch: Path) -> Iterator[Row]:
    now, calibration = datetime.now(), scratch / "calibration.json"
    ct.write(scratch / "scan", spectral.patient_scan(now, SLICES, np.random.default_rng(0)))
    calibration.write_text(spectral.calibration(now).to_json())
    command = [
        *QA_MONITOR,
        "vma",
        str(scratch / "scan"),
        "--calibration",
        str(calibration),
        "--out",
        str(scratch / "maps"),
    ]
    command += [f"--kev={kev}" for kev in ENERGIES_KEV]
    baseline = _network_slices_a_second()
    for form in ("dicom", "npy"):
        rate = SLICES / best_seconds([*command, "--format", form])
        yield Row(
            f"`vma` to {form}, {SLICES} slices",
            rate,
            "The published network's forward pass",
            baseline,
            "slices/s",
            "4×",
        )


def _network_slices_a_second() -> float:
    """With the patches cut beforehand, at the best of several batch sizes."""
    import torch

    sizes = [CHANNELS * PATCH**2, *WIDTHS, len(ENERGIES_KEV)]
    layers = [module for pair in pairwise(sizes) for module in (torch.nn.Linear(*pair), torch.nn.Tanh())]
    network, patches = torch.nn.Sequential(*layers[:-1]), torch.randn(SIDE**2, sizes[0])
    seconds = []
    with torch.inference_mode():
        for batch in (4096, 32768, SIDE**2) * 4:
            start = time.perf_counter()
            for part in patches.split(batch):
                network(part)
            seconds.append(time.perf_counter() - start)
    return 1 / min(seconds)
