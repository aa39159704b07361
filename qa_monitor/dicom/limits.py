"""Input past these limits is set aside before it costs time or memory."""

MAX_MATRIX = 2048
MAX_SERIES_IMAGES = 20_000
MAX_HEADER_MB = 64
MAX_INFLATED_MB = 256
MAX_COMPRESSION_RATIO = 200
"""Holds only for an object that decodes to more than `MAX_INFLATED_MB`."""


class RefusedError(Exception):
    """The file can't be analysed, though it may be sound. The message says why."""


class DamagedImageError(Exception):
    """The file is not what its header says. The message says why."""
