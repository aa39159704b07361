"""How strongly one slice speaks for each class: the network's odds, held to what physics allows."""

import numpy as np

from qa_monitor.artefacts.network import Floats, Model, Reading


def log_odds(square: Floats, reading: Reading) -> Floats:
    """For each class, in the order of `Artefact`."""
    return reading.logits


def evidence(square: Floats, reading: Reading, model: Model) -> Floats:
    """Log odds over the model's thresholds, so that a slice is affected above 0."""
    return log_odds(square, reading) - np.array(list(model.thresholds.values()), np.float32)
