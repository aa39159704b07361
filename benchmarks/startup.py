"""Short commands, beside the import that any DICOM tool in Python must pay for."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import Row, best_seconds
from benchmarks.inputs import write_series
from tests.support import QA_MONITOR, qa_monitor

_REPEATS = 10


def run(scratch: Path) -> Iterator[Row]:
    one_slice, data_dir = write_series(scratch, "one", series=1, slices=1), scratch / "data"
    qa_monitor("import", one_slice, "--data-dir", data_dir)
    baseline = best_seconds([sys.executable, "-c", "import numpy, pydicom"], _REPEATS)
    for path, arguments, target in [
        ("`--help`", ["--help"], "at most 2×"),
        ("`status`", ["status", "--json", "--data-dir", str(data_dir)], "at most 2×"),
        ("`analyze`, one slice", ["analyze", str(one_slice), "--json"], "at most 4×"),
    ]:
        yield Row(
            path,
            best_seconds([*QA_MONITOR, *arguments], _REPEATS),
            "Importing numpy and pydicom",
            baseline,
            "s",
            target,
        )
