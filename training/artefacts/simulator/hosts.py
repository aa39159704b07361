"""The clean slices that artefacts are laid over: real anatomy, varied in size, place and pose."""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from qa_monitor.dicom.pixels import AIR_HU
from qa_monitor.training.artefacts.simulator import images
from qa_monitor.training.artefacts.simulator.images import Image, Rng, blur, log_uniform


@dataclass(frozen=True)
class Host:
    """A square slice with no visible artefact. A generated phantom has no patient."""

    hu: Image
    pixel_mm: float
    patient: str | None

    @property
    def size(self) -> int:
        return len(self.hu)

    @property
    def is_phantom(self) -> bool:
        return self.patient is None

    @functools.cached_property
    def body(self) -> Image:
        """All that lies within the skin, without the couch."""
        solid = (blur(self.hu, 1.5) > -400).astype(np.uint8)
        return images.fill_holes(cv2.morphologyEx(solid, cv2.MORPH_OPEN, np.ones((11, 11))))

    def soft_tissue(self) -> Image:
        mask: Image = (np.abs(blur(self.hu, 1.5)) < 180) & self.body
        return mask

    def gas(self) -> Image:
        mask: Image = (blur(self.hu, 1.5) < -500) & self.body
        return mask

    @functools.cached_property
    def noise_hu(self) -> float:
        """From the quieter parts of the soft tissue, where anatomy adds least."""
        variance = blur((self.hu - blur(self.hu, 2)) ** 2, 3)[self.soft_tissue()]
        return max(2.0, 1.25 * float(np.quantile(variance[::7], 0.15)) ** 0.5) if variance.size else 10.0

    @functools.cached_property
    def has_lungs(self) -> bool:
        return bool(self.gas().sum() * self.pixel_mm**2 > 8000) and not self.is_phantom

    @functools.cached_property
    def is_head(self) -> bool:
        area_mm2 = self.body.sum() * self.pixel_mm**2
        bone_mm2 = ((self.hu > 400) & self.body).sum() * self.pixel_mm**2
        return bool(12000 < area_mm2 < 36000 and bone_mm2 > 0.08 * area_mm2) and not self.is_phantom


def split_by_patient(anatomy: list[Host], seed: int) -> tuple[list[Host], list[Host]]:
    """Slices to train on, and those of one patient in eight, to test on. Heads are counted apart."""
    heads = {host.patient for host in anatomy if host.is_head}
    others = {host.patient for host in anatomy} - heads
    rng = np.random.default_rng(seed)
    held_out = {name for group in (heads, others) for name in rng.permutation(sorted(map(str, group)))[7::8]}
    return [h for h in anatomy if h.patient not in held_out], [h for h in anatomy if h.patient in held_out]


def vary(host: Host, rng: Rng) -> Host:
    """The same anatomy in another field of view and pose, and perhaps with the arms down."""
    rows, columns = np.nonzero(host.body)
    if not len(rows):
        return host
    with_arms = not host.is_head and rng.random() < 0.2
    extent = max(np.ptp(rows), np.ptp(columns), host.size / 4) / host.size
    filled = rng.uniform(0.55, 0.75) if with_arms else rng.uniform(0.6, 1.15)
    zoom = min(filled / extent, 2.2)
    turn = rng.normal(0, 8) if rng.random() < 0.85 else rng.uniform(0, 360)
    matrix = np.eye(2, 3)
    matrix[:, :2] = cv2.getRotationMatrix2D((0, 0), turn, zoom)[:, :2] * rng.uniform(0.9, 1.1, 2)
    target = host.size * rng.normal(0.5, 0.03, 2)
    matrix[:, 2] = target - matrix[:, :2] @ [columns.mean(), rows.mean()]
    hu = cv2.warpAffine(host.hu.astype(np.float32), matrix, host.hu.shape, flags=cv2.INTER_CUBIC, borderValue=AIR_HU)
    varied = Host(hu.astype(np.int16), host.pixel_mm / zoom, host.patient)
    return _with_arms(varied, rng) if with_arms else varied


def _with_arms(host: Host, rng: Rng) -> Host:
    rows, columns = np.nonzero(host.body)
    if not len(rows):
        return host
    arms = np.full(host.hu.shape, AIR_HU, np.float32)
    radius = rng.uniform(35, 58) / host.pixel_mm
    down = rows.mean() - host.size / 2 + rng.uniform(-0.3, 1.5) * radius
    for edge, side in ((columns.min(), -1), (columns.max(), 1)):
        centre = (edge - host.size / 2 + side * radius * rng.uniform(0.7, 1.2), down)
        long, turn = rng.uniform(1, 1.4), rng.uniform(0, 180)
        shells = ((1, 20), (0.96, -100), (rng.uniform(0.6, 0.9), 50), (0.24, 1300), (0.14, -30))
        for share, value in shells:
            images.paint_ellipse(arms, centre, (radius * share * long, radius * share), value, turn)
    noise = blur(images.white_noise(rng, arms.shape), log_uniform(rng, 0.5, 1))
    arms = blur(arms, 0.9) + noise * host.noise_hu / noise.std()
    hu = np.where((arms > -900) & ~host.body, np.maximum(arms, host.hu), host.hu)
    return replace(host, hu=hu.astype(np.int16))
