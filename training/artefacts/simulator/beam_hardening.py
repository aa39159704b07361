"""Beam hardening: dark bands between dense bones, and beside undiluted contrast."""

import numpy as np

from qa_monitor.training.artefacts.simulator import images
from qa_monitor.training.artefacts.simulator.fault import Fault, fault, local_rms
from qa_monitor.training.artefacts.simulator.hosts import Host
from qa_monitor.training.artefacts.simulator.images import Image, Rng, blur, log_uniform, resized
from qa_monitor.training.artefacts.simulator.metal import streaks
from qa_monitor.training.artefacts.simulator.scanner import WATER_PER_MM, scanner

# A filtered 120 kVp beam in five bins. The extra attenuation of calcium and iodine falls as E^-2.5.
_KEV = np.array([40, 55, 70, 85, 105], np.float32)
_SHARE = np.array([0.16, 0.32, 0.25, 0.16, 0.11], np.float32)
_RELATIVE = _KEV**-2.5 / (_SHARE @ _KEV**-2.5)


def beam_hardening(host: Host, rng: Rng) -> Fault | None:
    if host.is_head or host.is_phantom or rng.random() < 0.25:
        return _between_bones(host, rng)
    # Undiluted contrast is in the veins of the arm and chest, and seldom lower down.
    return _beside_contrast(host, rng) if host.has_lungs or rng.random() < 0.5 else None


def shortfall(attenuation: Image) -> Image:
    """What a polychromatic beam reads, -ln Σ wᵢ exp(-mᵢ p), less the true line integral p."""
    reading: Image = -np.log(np.exp(-attenuation[..., None] * _RELATIVE) @ _SHARE) - attenuation
    return reading


def _between_bones(host: Host, rng: Rng) -> Fault | None:
    ct = scanner(host.size // 2)
    bone = resized((host.hu - rng.uniform(150, 500)).clip(0, 2500) * host.body, ct.size)
    bone *= WATER_PER_MM * 2 * host.pixel_mm / 1000
    path = ct.project(bone)
    if path.max() < 0.3:
        return None
    sinogram = shortfall(path) * (path / path.max()) ** rng.uniform(0, 2)
    if rng.random() < 0.6:  # bone that fills only part of the slice's thickness deepens the bands
        partial = ct.project(bone * images.smooth_noise(rng, bone.shape, (20, 20)).clip(-1, 1))
        sinogram -= rng.uniform(0.3, 1.5) * partial**2
    error = resized(ct.reconstruct(sinogram, sharpness=rng.uniform(0.6, 1.5)), host.size)
    soft = host.soft_tissue()
    # The scanner corrects the broad cupping, and the bone's own value is already in the host.
    error -= blur(error * soft, 25 / host.pixel_mm) / (blur(soft, 25 / host.pixel_mm) + 0.05)
    error *= (1 - (blur(host.hu, 1) - 150) / 300).clip(0, 1) * blur(host.body, 3)
    strength = local_rms(error.clip(None, 0) * soft * (blur(host.hu > 300, 2) < 0.1))
    quiet = host.is_head or host.is_phantom
    visible = max(9, 1.4 * host.noise_hu) if quiet else max(22, 1.8 * host.noise_hu)
    physical_hu = 1000 * float(strength.max()) / (WATER_PER_MM * 2 * host.pixel_mm)
    if physical_hu < 0.6 * visible:
        return None
    return fault(error, strength, visible, min(4 * visible, 4 * physical_hu))


def _beside_contrast(host: Host, rng: Rng) -> Fault | None:
    soft = host.soft_tissue()
    first = images.pick_pixel(rng, soft & (blur(host.body, 10 / host.pixel_mm) > 0.95))
    if first is None:
        return None
    veins = np.zeros(host.hu.shape, np.float32)
    for k in range(images.pick(rng, [1, 2, 3, 5, 8])):
        radius = (rng.uniform(4, 11) if k == 0 else log_uniform(rng, 1.5, 7)) / host.pixel_mm
        right, down = first + rng.normal(0, 20 / host.pixel_mm, 2) * (k > 0)
        radii = (radius * log_uniform(rng, 1, 3), radius)
        images.paint_ellipse(veins, (right, down), radii, rng.uniform(0.6, 1), rng.uniform(0, 180))
    # Contrast and blood mix unevenly.
    mixing = images.smooth_noise(rng, veins.shape, (host.size // 10, host.size // 10))
    veins = blur(veins * (1 + rng.uniform(0.1, 0.5) * mixing).clip(0.05, 1.4) * soft, rng.uniform(0.8, 1.5))
    if veins.sum() * host.pixel_mm**2 < 30:
        return None
    veins /= veins.max()
    coarse = streaks(resized(veins, host.size // 2), host, rng, fine_share=log_uniform(rng, 0.05, 0.6))
    error = resized(coarse, host.size) * (1 - 2 * veins).clip(0, 1)
    strength = local_rms(error * soft * (blur(veins, 1.5) < 0.08))
    peak_hu = log_uniform(rng, 1200, 5000)
    visible = max(peak_hu / 70, 30, 1.8 * host.noise_hu)
    return fault(error, strength, visible, peak_hu / 13, veins * peak_hu)
