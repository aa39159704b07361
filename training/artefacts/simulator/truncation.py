"""Truncation: the body leaves the scan field, and the rays that miss the detector leave a rim."""

from dataclasses import replace

import numpy as np

from qa_monitor.training.artefacts.simulator import images
from qa_monitor.training.artefacts.simulator.fault import Fault, fault, local_rms
from qa_monitor.training.artefacts.simulator.hosts import Host
from qa_monitor.training.artefacts.simulator.images import Rng, log_uniform, resized
from qa_monitor.training.artefacts.simulator.scanner import scanner


def truncation(host: Host, rng: Rng) -> Fault | None:
    ct = scanner(host.size // 2)
    centre = (rng.normal(0, host.size / 8), rng.normal(0, host.size / 14))
    distance = images.distance_from(host.size, centre)
    if not host.body.any():
        return None
    radius = float(np.quantile(distance[host.body][::5], 1 - log_uniform(rng, 0.0007, 0.15)))
    if radius < 0.38 * host.size:
        return None
    # Scanners extrapolate the cut rays a little way, so the loss sets in gradually.
    beyond = np.abs(ct.offsets_from(centre[0] / 2, centre[1] / 2)) - radius / 2
    lost = 1 - np.exp(-beyond.clip(0) / log_uniform(rng, 0.3, 6))
    sinogram = -ct.project(resized(images.density(host.hu), ct.size)) * lost
    error = resized(ct.reconstruct(sinogram), host.size) * (distance < radius)
    if rng.random() < 0.5:  # a better correction leaves only a thin line
        error *= np.exp((distance - radius).clip(None, 0) / log_uniform(rng, 1.5, 25))
    strength = local_rms(error * host.body)
    if rng.random() < 0.12:  # an extended field shows what lies beyond the rim, but too dark
        error -= (distance >= radius) * images.density(host.hu) * strength.max() * rng.uniform(0.3, 1.5)
        return fault(error, strength, 60, 300)
    found = fault(error, strength, 35, 400)
    return found and replace(found, scan_field=np.array([*centre, radius], np.float32))
