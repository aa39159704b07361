"""A frame's pixels in HU."""

import struct
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydicom.encaps import generate_fragments

from qa_monitor.dicom.files import open_data_set
from qa_monitor.dicom.limits import DamagedImageError
from qa_monitor.dicom.model import Frame, PixelSource
from qa_monitor.dicom.syntaxes import DECODERS, NATIVE

__all__ = ["AIR_HU", "DamagedImageError", "Slice", "read_slice"]

AIR_HU = -1000.0
# Noise takes real air a little below -1024 on scanners that don't clip it. Makers pad with -1500 or less.
PADDING_BELOW_HU = -1400.0


@dataclass(frozen=True, slots=True)
class Slice:
    hu: NDArray[np.float32]
    """Padding reads as air."""
    in_field: NDArray[np.bool_]
    """False on padding, which no measure may use."""


def read_slice(frame: Frame) -> Slice:
    stored = _stored_values(frame.source)
    hu = stored.astype(np.float32)
    if frame.slope != 1:
        hu *= frame.slope
    hu += frame.intercept
    padding = hu < PADDING_BELOW_HU
    if frame.padding is not None:
        padding |= (stored >= frame.padding[0]) & (stored <= frame.padding[1])
    _add_flat_corners(padding, stored)
    np.copyto(hu, AIR_HU, where=padding)
    return Slice(hu, ~padding)


def _add_flat_corners(padding: NDArray[np.bool_], stored: NDArray[np.integer]) -> None:
    """Undeclared padding of any value shows as one constant outside the circle that fits the matrix."""
    corner = stored[0, 0]
    if padding[0, 0] or not corner == stored[0, -1] == stored[-1, 0] == stored[-1, -1]:
        return
    well_outside, outside = _outside_circle(*stored.shape)
    flat = stored == corner
    if not (well_outside & ~flat).any():
        padding |= flat & outside


@lru_cache(maxsize=8)
def _outside_circle(rows: int, columns: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Makers differ by a pixel or two on where the circle ends: beyond the last doubt, and beyond the first."""
    row, column = np.ogrid[:rows, :columns]
    beyond = np.hypot(row - (rows - 1) / 2, column - (columns - 1) / 2) - max(rows, columns) / 2
    return beyond > 3, beyond > -4


def _stored_values(source: PixelSource) -> NDArray[np.integer]:
    encoding = source.encoding
    try:
        with open_data_set(source.path, encoding.transfer_syntax) as file:
            file.seek(source.offset)
            data = file.read(source.length)
        if encoding.transfer_syntax not in NATIVE:
            data = b"".join(generate_fragments(data))
        words = DECODERS[encoding.transfer_syntax](data, encoding)
    except OSError as error:
        raise DamagedImageError(f"it can't be read ({error.strerror})") from error
    except (RuntimeError, ValueError, struct.error) as error:
        raise DamagedImageError(f"its pixel data can't be decoded ({error})") from error
    # Shifting up and back clears the unused high bits, or fills them with the sign.
    unused_bits = encoding.bits_allocated - encoding.bits_stored
    values = (words << unused_bits).view(f"{'i' if encoding.signed else 'u'}{words.itemsize}")
    values >>= unused_bits
    return values
