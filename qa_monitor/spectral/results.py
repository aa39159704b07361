"""What comes back from a worker."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """In HU, with the error in per cent of the attenuation. In an iodine map, which has no `kev`, all are in mg/ml."""

    insert: str
    kev: float | None
    expected: float
    measured: float
    error: float


@dataclass(frozen=True)
class MapResult:
    slices: int
    map_bytes: int = 0
    has_preview: bool = False
    notes: Sequence[str] = ()
    phantom: str = ""
    readings: Sequence[Reading] = ()
