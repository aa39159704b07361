"""Generated CT images."""

import copy
from pathlib import Path

import cv2
import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset

FIELD_MM = 256
WATER_HU = 2.0


def water_phantom(size=256, seed=0, noise_hu=6.0):
    """A 19 cm cylinder of water in a plastic wall, in a field of `FIELD_MM`."""
    axis_mm = (np.arange(size) - (size - 1) / 2) * FIELD_MM / size
    radius_mm = np.hypot(*np.meshgrid(axis_mm, axis_mm))
    hu = cv2.GaussianBlur(np.where(radius_mm < 95, WATER_HU, np.where(radius_mm < 101, 110.0, -1000.0)), (0, 0), 0.7)
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=hu.shape), (0, 0), 0.7)
    return hu + grain * noise_hu / grain.std()


def dataset(**elements):
    made = Dataset()
    made.update({keyword: value for keyword, value in elements.items() if value is not None})
    return made


def set_hu(image, hu, slope=1, intercept=-1024, dtype="<u2", bits=16):
    limits = np.iinfo(dtype)
    stored = np.rint((hu - intercept) / slope).clip(limits.min, limits.max).astype(dtype)
    image.set_pixel_data(stored, "MONOCHROME2", bits, generate_instance_uid=False)
    image.RescaleSlope, image.RescaleIntercept = slope, intercept


def ct_series(slices=4, *, pixels=None, locations=None, size=256, **elements):
    """The images of a new series in a new study. `pixels` holds each one in HU; an element set to None is left out."""
    if locations is None:
        locations = [5.0 * k for k in range(slices if pixels is None else len(pixels))]
    if pixels is None:
        pixels = [water_phantom(size, seed) for seed in range(len(locations))]
    pixel_mm = round(FIELD_MM / len(pixels[0]), 6)
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "PatientName": "Testname^Given",
        "PatientID": "ID-440071",
        "PatientPosition": "HFS",
        "StudyDate": "20260302",
        "StudyTime": "081500",
        "AcquisitionDate": "20260302",
        "AcquisitionTime": "081730",
        "Manufacturer": "Acme",
        "ManufacturerModelName": "Helix",
        "DeviceSerialNumber": "7",
        "StationName": "CT-A",
        "SoftwareVersions": "1.0",
        "ProtocolName": "Routine",
        "SeriesDescription": "Axial 5 mm",
        "SeriesNumber": 2,
        "AcquisitionNumber": 1,
        "KVP": 120,
        "CTDIvol": 9.5,
        "ConvolutionKernel": "SOFT",
        "SliceThickness": 5,
        "DataCollectionDiameter": 500,
        "PixelSpacing": [pixel_mm, pixel_mm],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
    } | elements
    images = []
    for number, (hu, z) in enumerate(zip(pixels, locations, strict=True), 1):
        corner = [round(-(n - 1) / 2 * mm, 4) for n, mm in zip(hu.shape, shared["PixelSpacing"] or (1, 1), strict=True)]
        own = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": number,
            "ImagePositionPatient": [*corner[::-1], z],
        }
        image = dataset(**(own | shared))
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        set_hu(image, hu)
        images.append(image)
    return images


def write(folder, images):
    """Add the images to a folder, and give their paths."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    paths = [folder / f"{number:05}.dcm" for number in range(start, start + len(images))]
    for path, image in zip(paths, images, strict=True):
        dcmwrite(path, image, enforce_file_format=True)
    return paths


def enhanced_ct(images):
    """The images of a series as one Enhanced CT object, with each one's rescale in its own functional groups."""
    first = images[0]
    made = copy.deepcopy(first)
    made.SOPClassUID, made.NumberOfFrames = uid.EnhancedCTImageStorage, len(images)
    made.PixelData = b"".join(image.PixelData for image in images)

    def moved(image, *keywords):
        for keyword in set(keywords) & set(made.dir()):
            del made[keyword]
        return [dataset(**{keyword: image.get(keyword) for keyword in keywords})]

    made.SharedFunctionalGroupsSequence = [
        dataset(
            PixelMeasuresSequence=moved(first, "PixelSpacing", "SliceThickness"),
            PlaneOrientationSequence=moved(first, "ImageOrientationPatient"),
        )
    ]
    made.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=moved(image, "ImagePositionPatient"),
            CTXRayDetailsSequence=moved(image, "KVP"),
            PixelValueTransformationSequence=moved(image, "RescaleSlope", "RescaleIntercept"),
        )
        for image in images
    ]
    return made
