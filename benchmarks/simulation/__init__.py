"""Runs the product's own statistics on made-up sites, through an erring classifier: python -m benchmarks.simulation"""

import numpy as np
from numpy.typing import NDArray

SENSITIVITY, SPECIFICITY = 0.70, 0.95
SCANNERS, PROTOCOLS, EXAMS_A_DAY = 10, 30, 60
DAYS_A_MONTH = 30


def flag_chance(true_rate: NDArray[np.float64]) -> NDArray[np.float64]:
    return SENSITIVITY * true_rate + (1 - SPECIFICITY) * (1 - true_rate)
