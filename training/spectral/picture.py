"""A picture of where the inserts were found."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from qa_monitor.training.spectral.scans import Scan

_SIDE = 512
_WINDOW = (0.0, 1.8)
_EDGE, _MEASURED, _TEXT = (0, 159, 230), (233, 180, 86), (255, 255, 255)


def picture_png(scans: Sequence[Scan]) -> bytes:
    """A tile for each scan: the manifest's edges in orange, the measured regions in blue, and the inserts' numbers."""
    tiles = [_tile(number, scan) for number, scan in enumerate(scans, 1)]
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    return cv2.imencode(".png", sheet)[1].tobytes()


def _tile(number: int, scan: Scan) -> NDArray[np.uint8]:
    sides_mm = np.multiply(scan.mean.shape[1:], scan.images.spacing_mm)
    rows, columns = np.rint(sides_mm / sides_mm.max() * _SIDE).astype(int).tolist()

    def resized(image: NDArray[np.generic]) -> NDArray[np.float32]:
        return np.asarray(cv2.resize(image.astype(np.float32), (columns, rows)), np.float32)

    tile = np.zeros((_SIDE, _SIDE, 3), np.uint8)
    tile[:rows, :columns] = np.interp(resized(scan.mean.mean(0)), _WINDOW, (0, 200))[..., None]
    regions = [(resized(reach) < 1, _EDGE) for reach in scan.placement.reach]
    for region, colour in regions + [(resized(mask) > 0.5, _MEASURED) for mask in scan.interiors.values()]:
        contours, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(tile, contours, -1, colour)
    for index, mask in scan.interiors.items():
        depth = cv2.distanceTransform((resized(mask) > 0.5).astype(np.uint8), cv2.DIST_L2, 3)
        column, row = cv2.minMaxLoc(depth)[3]
        _write(tile, str(index + 1), column - 5 * len(str(index + 1)), row + 5)
    pose = scan.pose
    moved = f"{pose.right_mm:z.1f} mm right, {pose.down_mm:z.1f} mm down, {pose.clockwise_deg:z.1f} deg clockwise"
    _write(tile, f"Scan {number}: {moved}", 8, 20)
    return tile


def _write(tile: NDArray[np.uint8], text: str, column: int, row: int) -> None:
    cv2.putText(tile, text, (column, row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _TEXT, 1, cv2.LINE_AA)
