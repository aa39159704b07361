"""A frame's pixels in HU."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread
from pydicom.pixels import get_decoder, pixel_array
from pydicom.uid import UID

from qa_monitor.dicom.model import Frame, PixelSource
from qa_monitor.dicom.syntaxes import DECODING_PLUGINS

AIR_HU = -1000.0
# Noise takes real air a little below -1024 on scanners that don't clip it. Makers pad with -1500 or less.
PADDING_BELOW_HU = -1400.0


class DamagedImageError(Exception):
    """The pixels can't be decoded. The message says why."""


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
    syntax = UID(source.transfer_syntax)
    try:
        if source.offset is None:
            return pixel_array(dcmread(source.path), index=source.frame_index)
        with source.path.open("rb") as file:
            file.seek(source.offset)
            return get_decoder(syntax).as_array(
                file,
                index=source.frame_index,
                raw=True,
                view_only=False,
                decoding_plugin=DECODING_PLUGINS.get(syntax, ""),
                rows=source.rows,
                columns=source.columns,
                number_of_frames=source.frames_in_file,
                bits_allocated=source.bits_allocated,
                bits_stored=source.bits_stored,
                pixel_representation=int(source.signed),
                samples_per_pixel=1,
                photometric_interpretation="MONOCHROME2",
                pixel_keyword="PixelData",
                pixel_vr="OW",
            )[0]
    except Exception as error:  # Each decoder fails in a way of its own.
        raise DamagedImageError(f"pixel data can't be decoded ({' '.join(str(error).split())})") from error
