"""Time and memory of `analyze` at ten times the usual size."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import Row
from benchmarks.inputs import images, write_series
from tests import ct
from tests.support import QA_MONITOR

USUAL, LONG, FRAMES = 500, 5000, 4000


def run(scratch: Path) -> Iterator[Row]:
    usual_seconds, usual_mb = _cost(write_series(scratch, "usual", series=1, slices=USUAL), USUAL)
    long_seconds, long_mb = _cost(write_series(scratch, "long", series=1, slices=LONG), LONG)
    baseline = f"{USUAL} slices"
    yield Row(f"`analyze`, {LONG:,} slices", long_seconds, baseline, usual_seconds, "s", "at most 10×")
    yield Row(f"Largest process, {LONG:,} slices", long_mb, baseline, usual_mb, "MB", "under 1 GB")
    (path,) = ct.write(scratch / "enhanced", [ct.enhanced_ct(list(images(scratch, FRAMES)))])
    name = f"Largest process, one object of {path.stat().st_size / 1e9:.1f} GB"
    yield Row(name, _cost(path, FRAMES)[1], baseline, usual_mb, "MB", "under 1 GB")


def _cost(path: Path, slices: int) -> tuple[float, float]:
    """Seconds, and the most megabytes that any of the command's processes was seen to hold."""
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        command = psutil.Popen([*QA_MONITOR, "analyze", path, "--json"], stdout=output, stdin=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(process.memory_info().rss for process in [command, *command.children()]))
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        output.seek(0)
        if [stack["slices"] for stack in json.load(output)["stacks"]] != [slices]:
            raise RuntimeError(f"{path} was not analysed whole.")
    return seconds, peak / 1e6
