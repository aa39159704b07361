"""Motion: the patient, or one organ, is in different places in different views."""

import math

import cv2
import numpy as np

from qa_monitor.training.artefacts.simulator import images
from qa_monitor.training.artefacts.simulator.fault import Fault, fault, local_rms
from qa_monitor.training.artefacts.simulator.hosts import Host
from qa_monitor.training.artefacts.simulator.images import Image, Rng, blur, log_uniform, pick, resized
from qa_monitor.training.artefacts.simulator.scanner import scanner

_POSES = np.linspace(-1, 1, 4)
Point = tuple[float, float]


def motion(host: Host, rng: Rng) -> Fault | None:
    if host.is_phantom:
        return None
    kinds = ["heart"] * 5 + ["breath", "breath", "whole"] if host.has_lungs else ["whole", "whole", "limb", "gas"]
    kind = pick(rng, ["whole", "whole", "whole", "limb"] if host.is_head else kinds)
    site = images.pick_pixel(rng, _sites(host, kind))
    if site is None:
        return None
    calcium = _calcium(host, site, rng) if kind == "heart" and rng.random() < 0.4 else None
    # Edges move and the noise does not, or smoother noise would give the artefact away.
    still = cv2.medianBlur(host.hu.astype(np.float32), 3) + (0 if calcium is None else calcium)
    still = cv2.bilateralFilter(still, 5, 3 * host.noise_hu, 2)
    right, down = _displacement(host, kind, site, rng)
    columns, rows = np.meshgrid(*[np.arange(host.size, dtype=np.float32)] * 2)
    ct = scanner(host.size // 2)
    blurred, sinogram = np.zeros_like(still), np.zeros(ct.shape, np.float32)
    for pose, views in zip(_POSES.tolist(), _share_of_views(len(ct.angles), rng), strict=True):
        moved = cv2.remap(
            still, columns + pose * right, rows + pose * down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        blurred += (moved - still) * views.mean()
        sinogram += ct.project(resized(moved - still, ct.size)) * (views - views.mean())[:, None]
    streaks = resized(ct.reconstruct(sinogram, sharpness=1.5), host.size)
    # Streaks show beside the edges that cast them; on the edge they only shift it.
    flat = cv2.morphologyEx(still, cv2.MORPH_GRADIENT, np.ones((5, 5))) < 200
    seen = np.where(host.body, np.where(still < -500, 0.6, 1), 0.25) * flat
    strength = local_rms(streaks.clip(-200, 200) * seen)
    peak_hu = float(strength.max())
    if peak_hu < max(9 if host.is_head else 18, 1.4 * host.noise_hu):
        return None
    return fault(blurred + streaks, strength, 0.85 * peak_hu, peak_hu, calcium)


def _sites(host: Host, kind: str) -> Image:
    if kind == "heart":  # where lung meets a thick mass that is not the chest wall
        border = np.abs(blur(host.gas(), 3) - 0.4) < 0.2
        thick = blur(host.soft_tissue(), 12 / host.pixel_mm) > 0.35
        right, down = np.argwhere(host.body).mean(0)[::-1] - host.size / 2
        return border & thick & (images.distance_from(host.size, (right, down)) < 85 / host.pixel_mm)
    if kind == "limb":
        return (host.hu > 400) & host.body
    return host.body if kind == "whole" else host.gas()


def _displacement(host: Host, kind: str, site: Point, rng: Rng) -> tuple[Image, Image]:
    """How far each pixel moves either way, in pixels to the right and down."""
    reach_mm = {"heart": (15, 45), "breath": (50, 150), "gas": (12, 35), "limb": (35, 80)}
    heading = rng.uniform(0, math.tau)
    shift = (log_uniform(rng, 0.7, 5) if kind in ("whole", "limb") else log_uniform(rng, 1.5, 7)) / host.pixel_mm
    if kind == "whole":
        weight = (blur(host.body, 6) * 4).clip(0, 1)
    else:
        reach = rng.uniform(*reach_mm[kind]) / host.pixel_mm
        weight = np.exp(-((images.distance_from(host.size, site) / reach) ** 2))
    if kind in ("heart", "breath"):  # the ribs and the spine stay where they are
        weight *= (blur(images.fill_holes(blur(host.gas(), 15 / host.pixel_mm) > 0.12), 4)).clip(0, 1)
        weight *= (1 - 3 * blur(host.hu > 500, 4)).clip(0, 1)
    x, y = images.grid(host.size)
    turn = rng.normal(0, 0.015) * (kind == "whole")
    right = weight * (shift * math.cos(heading) - turn * (y - site[1]))
    down = weight * (shift * math.sin(heading) + turn * (x - site[0]))
    return right.astype(np.float32), down.astype(np.float32)


def _share_of_views(views: int, rng: Rng) -> Image:
    """How much each pose gives to each view, as (pose, view)."""
    halves = pick(rng, [1, 1, 2])
    time = np.linspace(0, 1, views * halves)
    drift = 2 * time - 1
    jerk = np.tanh((time - rng.uniform(0.2, 0.8)) / log_uniform(rng, 0.01, 0.15))
    beat = np.sin(math.tau * (rng.uniform(0.4, 1.5) * time + rng.random()))
    pose = pick(rng, [drift, jerk, beat])
    shares = (1 - np.abs(pose - _POSES[:, None]) / (_POSES[1] - _POSES[0])).clip(0)
    shares = shares.reshape(len(_POSES), halves, views).mean(1).astype(np.float32)
    # Scanners feather the seam between the first view and the last.
    feathered = cv2.blur(np.tile(shares, 3), (int(views * log_uniform(rng, 0.01, 0.2)) + 1, 1))
    return np.roll(feathered[:, views : 2 * views], rng.integers(views), axis=1)


def _calcium(host: Host, site: Point, rng: Rng) -> Image:
    """A plaque in a coronary artery, which motion draws out into a comma or a star."""
    plaque = np.zeros(host.hu.shape, np.float32)
    near = images.distance_from(host.size, site) < 20 / host.pixel_mm
    if place := images.pick_pixel(rng, near & (blur(host.soft_tissue(), 3) > 0.95)):
        radius = rng.uniform(1, 2.5) / host.pixel_mm
        radii = (radius * rng.uniform(1, 2.5), radius)
        images.paint_ellipse(plaque, place, radii, rng.uniform(500, 2000), rng.uniform(0, 180))
    return blur(plaque, 0.9)
