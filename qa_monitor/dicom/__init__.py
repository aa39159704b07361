"""DICOM files in, stacks of slices in HU out."""
