"""Where the scanner's axis crosses an image."""

from qa_monitor.dicom.headers import Header
from qa_monitor.dicom.model import Geometry, Vector

_PHILIPS_TABLE_TOP_MM = 255


def isocentre(header: Header, geometry: Geometry, position_mm: Vector) -> tuple[float, float] | None:
    """(row, column) in pixels, or None where the header does not say."""
    middle = (geometry.rows - 1) / 2, (geometry.columns - 1) / 2
    axis, target = (header.numbers(f"{name}CenterPatient", 3) for name in ("DataCollection", "ReconstructionTarget"))
    if axis and target:
        down, right = _pixels_between(target, axis, geometry)
        return middle[0] + down, middle[1] + right
    if axis:
        row, column = _pixels_between(position_mm, axis, geometry)
    elif (axis_y_mm := _axis_y_mm(header)) is not None:
        row, column = _pixel_over(position_mm, axis_y_mm, geometry)
    else:
        scan_field_mm = header.positive("DataCollectionDiameter")
        return middle if scan_field_mm and header.positive("ReconstructionDiameter") == scan_field_mm else None
    # Makers differ on whether an image's position is the centre of its first pixel or the corner.
    return middle if max(abs(row - middle[0]), abs(column - middle[1])) < 0.75 else (row, column)


def _axis_y_mm(header: Header) -> float | None:
    """These makers put the axis at x = 0, and measure y from the axis (GE) or from the table."""
    maker, table_height_mm = header.text("Manufacturer").upper(), header.number("TableHeight")
    posture = header.text("PatientPosition")[2:]
    if maker.startswith("GE"):
        return 0.0
    if table_height_mm is None or posture != "S":
        return None
    if maker.startswith("SIEMENS"):
        return -table_height_mm
    return _PHILIPS_TABLE_TOP_MM - table_height_mm if maker.startswith("PHILIPS") else None


def _pixels_between(start: tuple[float, ...], end: tuple[float, ...], geometry: Geometry) -> tuple[float, float]:
    down_mm, right_mm = (
        sum((b - a) * d for a, b, d in zip(start, end, direction, strict=True))
        for direction in (geometry.along_column, geometry.along_row)
    )
    return down_mm / geometry.row_spacing_mm, right_mm / geometry.column_spacing_mm


def _pixel_over(position_mm: Vector, y_mm: float, geometry: Geometry) -> tuple[float, float]:
    """The point of the slice that has x = 0 and this y, at whatever z a tilt puts it."""
    (row_x, row_y, _), (column_x, column_y, _) = geometry.along_row, geometry.along_column
    to_x, to_y = -position_mm[0], y_mm - position_mm[1]
    determinant = row_x * column_y - row_y * column_x
    right_mm, down_mm = (to_x * column_y - to_y * column_x) / determinant, (row_x * to_y - row_y * to_x) / determinant
    return down_mm / geometry.row_spacing_mm, right_mm / geometry.column_spacing_mm
