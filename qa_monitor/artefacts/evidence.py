"""How strongly one slice speaks for each class: the network's odds, held to what physics allows."""

import numpy as np

from qa_monitor.artefacts.network import Floats, Model, Reading
from qa_monitor.artefacts.results import Artefact

# A class needs its cause in the slice. Its log odds fall as the densest pixel drops from the second value to the first.
NEEDED_PEAK_HU = {Artefact.METAL: (1500, 2500), Artefact.BEAM_HARDENING: (300, 800)}
RULED_OUT = -6.0


def log_odds(square: Floats, reading: Reading) -> Floats:
    """For each class, in the order of `Artefact`."""
    peak_hu = float(square.max())
    doubt = [np.interp(peak_hu, NEEDED_PEAK_HU[a], (RULED_OUT, 0)) if a in NEEDED_PEAK_HU else 0 for a in Artefact]
    return reading.logits + np.array(doubt, np.float32)


def evidence(square: Floats, reading: Reading, model: Model) -> Floats:
    """Log odds over the model's thresholds, so that a slice is affected above 0."""
    return log_odds(square, reading) - np.array(list(model.thresholds.values()), np.float32)
