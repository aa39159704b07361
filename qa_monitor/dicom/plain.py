"""The plainest CT image that any program reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

_INTERCEPT_HU = -1024


def plain_image(hu: NDArray[np.floating], pixel_mm: float, location_mm: float, **elements: Any) -> Dataset:
    """Axial, uncompressed, and centred on the origin. `elements` are DICOM keywords."""
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.SOPClassUID, image.Modality, image.ImageType = uid.CTImageStorage, "CT", ["ORIGINAL", "PRIMARY", "AXIAL"]
    image.PixelSpacing, image.ImageOrientationPatient = [round(pixel_mm, 6)] * 2, [1, 0, 0, 0, 1, 0]
    corner_mm = [round(-(size - 1) / 2 * pixel_mm, 4) for size in hu.shape[::-1]]
    image.ImagePositionPatient = [*corner_mm, round(location_mm, 4)]
    image.RescaleSlope, image.RescaleIntercept = 1, _INTERCEPT_HU
    image.set_pixel_data(np.rint(hu - _INTERCEPT_HU).clip(0, 32767).astype("<u2"), "MONOCHROME2", 16)
    image.update(elements)
    return image
