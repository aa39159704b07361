"""Where to flag."""

from collections.abc import Mapping, Sequence

import numpy as np

from qa_monitor.artefacts.results import Artefact

# One more clean slice in 100 flagged must buy this many more artefacts in 100 found.
FALSE_FLAG_COST = 10
# Cases are few, so each is smeared over about this much log odds, which also centres a threshold in a gap.
SMEAR = 0.4
# Below this, images unlike any in the test would be flagged on no evidence.
LOWEST = -1.2
# Faint rings are left to the polar statistic, so the network must be sure of one.
RING_THRESHOLD = 3.0

Scored = tuple[np.ndarray, Mapping[Artefact, bool]]
"""Log odds for each class, and the labels."""


def choose_thresholds(real: Sequence[Scored], simulated: Sequence[Scored]) -> dict[Artefact, float]:
    """For each class, the log odds that maximise sensitivity − FALSE_FLAG_COST × false flag rate.

    Simulated cases count only where there is no real one of their kind.
    """
    candidates = np.arange(LOWEST, 6, 0.1)
    thresholds = {}
    for k, artefact in enumerate(Artefact):
        found, false = (
            _share_above(candidates, _log_odds(real, k, there) or _log_odds(simulated, k, there))
            for there in (True, False)
        )
        thresholds[artefact] = round(float(candidates[np.argmax(found - FALSE_FLAG_COST * false)]), 1)
    return thresholds | {Artefact.RING: RING_THRESHOLD}


def _log_odds(cases: Sequence[Scored], k: int, there: bool) -> list[float]:
    return [odds[k] for odds, labels in cases if labels.get(list(Artefact)[k]) is there]


def _share_above(candidates: np.ndarray, odds: list[float]) -> np.ndarray:
    return (1 + np.tanh((np.array(odds) - candidates[:, None]) / (2 * SMEAR))).sum(1) / (2 * max(len(odds), 1))
