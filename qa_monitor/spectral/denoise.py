"""Edge-aware smoothing that all channels share."""

import cv2
import numpy as np

from qa_monitor.spectral.stored import Floats

_WINDOW = (5, 5)
_STRENGTH = 2
_QUIETEST = 1e-6


def denoise(values: Floats) -> None:
    """In place on one slice (channel, row, column): a guided filter (He, Sun and Tang 2013), led by the channels' mean.

    Within each window a channel becomes a straight-line function of the guide, so edges stay where the guide has them.
    The differences between channels, whose noise a map amplifies most, are smoothed. The threshold follows the
    noise, which is the lower quartile of the guide's local variance in the body.
    """
    guide = values.mean(0)
    guide_mean = _mean(guide)
    variance = _mean(guide * guide) - guide_mean * guide_mean
    in_body = variance[::8, ::8][guide_mean[::8, ::8] > 0.5]
    noise = float(np.quantile(in_body, 0.25)) if in_body.size else 0
    # This is 1 / variance at an edge, and falls to nothing in noise more steeply than the usual 1 / (variance + ε).
    trust = variance / (variance * variance + max(_STRENGTH * noise, _QUIETEST) ** 2)
    for channel in values:
        mean = _mean(channel)
        gain = (_mean(channel * guide) - mean * guide_mean) * trust
        mean -= gain * guide_mean
        np.multiply(_mean(gain), guide, out=channel)
        channel += _mean(mean)


def _mean(image: Floats) -> Floats:
    return cv2.blur(image, _WINDOW)
