"""Proportions with their 95 % intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Z_95 = 1.959964
ENOUGH_REVIEWS = 30
_DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:.1f} % ({100 * self.low:.1f}–{100 * self.high:.1f})"


@dataclass
class Stratum:
    """Exams that the model sorted alike, and what the reviews of a sample of them saw."""

    exams: int
    reviews: int = 0
    weight: float = 0
    weight_squared: float = 0
    weight_present: float = 0

    def add(self, present: bool, chance: float) -> None:
        self.reviews += 1
        self.weight += 1 / chance
        self.weight_squared += 1 / chance**2
        self.weight_present += present / chance

    @property
    def share_present(self) -> float:
        return self.weight_present / self.weight if self.reviews else 0

    @property
    def effective_reviews(self) -> float:
        """Unequal chances make a sample worth less than its size (Kish, 1965)."""
        return self.weight**2 / self.weight_squared if self.reviews else 0


def wilson(count: int, total: int) -> Estimate | None:
    """Wilson's score interval (1927). Nothing can be said of no exams."""
    if not total:
        return None
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    return Estimate(count / total, centre - half if count else 0.0, centre + half if count < total else 1.0)


def corrected_prevalence(flagged: Stratum, *others: Stratum) -> Estimate | None:
    """Σ (a stratum's share of the exams) × (the share of its reviews that saw the artefact).

    The interval is that of the same sum over Jeffreys posteriors, drawn with a fixed seed. There is no estimate
    until a flagged exam has been reviewed, and each stratum has its share of `ENOUGH_REVIEWS` or is wholly reviewed.
    """
    strata = [stratum for stratum in (flagged, *others) if stratum.exams]
    total = sum(stratum.exams for stratum in strata)
    too_few = any(s.reviews < min(s.exams, ENOUGH_REVIEWS * s.exams // total) for s in strata)
    if not total or too_few or (flagged.exams and not flagged.reviews):
        return None
    value = sum(stratum.exams / total * stratum.share_present for stratum in strata)
    low, high = _posterior_interval(strata)
    return Estimate(value, min(low, value), max(high, value))


def _posterior_interval(strata: Sequence[Stratum]) -> list[float]:
    rng = np.random.default_rng(0)
    reviews = np.array([stratum.effective_reviews for stratum in strata])
    present = reviews * [stratum.share_present for stratum in strata]
    shares = rng.dirichlet([stratum.exams + 0.5 for stratum in strata], _DRAWS)
    rates = rng.beta(present + 0.5, reviews - present + 0.5, shares.shape)
    return np.quantile((shares * rates).sum(axis=1), [0.025, 0.975]).tolist()
