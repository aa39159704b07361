"""Each module has `run(scratch: Path) -> Iterator[Row]`. `python -m benchmarks` runs them."""

import subprocess
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One path beside its baseline, both measured in the same run."""

    path: str
    value: float
    baseline_name: str
    baseline: float
    unit: str
    target: str


def best_seconds(command: list[str], repeats: int = 3) -> float:
    """The shortest wall time of a whole command."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)
