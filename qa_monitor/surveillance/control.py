"""Control charts of the flag rate."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrik, ndtr
from sqlalchemy.orm import Session

from qa_monitor.store.counts import counts
from qa_monitor.store.events import events
from qa_monitor.store.selection import Selection, Target
from qa_monitor.store.tables.alerts import EventKind
from qa_monitor.surveillance.estimates import Estimate, wilson
from qa_monitor.surveillance.periods import Period

SIGMAS = 3
_MEAN_RANGE_OF_TWO = 1.128

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Marker:
    """A service event or a new model, to be drawn across a chart."""

    day: date
    label: str
    detail: str


@dataclass(frozen=True)
class ControlPoint:
    start: date
    assessed: int
    flagged: int
    rate: Estimate
    centre: float
    lower: float
    upper: float

    @property
    def above(self) -> bool:
        return self.rate.value > self.upper


@dataclass(frozen=True)
class ControlChart:
    target: Target
    period: Period
    points: list[ControlPoint]
    markers: list[Marker]


def laney_limits(flagged: Floats, assessed: Floats) -> tuple[float, Floats, Floats]:
    """Centre, lower and upper limits of the p′ chart: p̄ ± 3 σᵢ σ_z (Laney, 2002).

    σ_z is the spread of the standardised rates, from their moving range, and at least 1. With few exams the normal
    law is too tight, so the upper limit is never under the binomial's own quantile.
    """
    centre = float(flagged.sum() / assessed.sum())
    if centre in (0, 1):
        return centre, np.full_like(assessed, centre), np.full_like(assessed, centre)
    sigma = np.sqrt(centre * (1 - centre) / assessed)
    ranges = np.abs(np.diff((flagged / assessed - centre) / sigma))
    half = SIGMAS * sigma * max(1, ranges.sum() / max(len(ranges), 1) / _MEAN_RANGE_OF_TWO)
    binomial = np.ceil(bdtrik(ndtr(SIGMAS), assessed, centre)) / assessed
    return centre, (centre - half).clip(0), np.fmax(centre + half, binomial).clip(max=1)


def control_chart(session: Session, selection: Selection, target: Target, period: Period) -> ControlChart:
    """A new model version starts a new centre line, and so does an accepted service event on a scanner's own chart."""
    own_events = events(session, selection) if len(selection.scanner_ids) == 1 else []
    baselines = [event.happened.date() for event in own_events if event.accepted]
    segments: dict[tuple[str, int], dict[date, Floats]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    first_seen: dict[str, date] = {}
    rows = counts(session, selection, ("start", "model_version"), (target,), "day" if baselines else period.span)
    for day, version, _, assessed, flagged in sorted(map(tuple, rows)):
        if assessed:
            segments[version, bisect_right(baselines, day)][period.start(day)] += flagged, assessed
            first_seen.setdefault(version, day)

    points = []
    for periods in segments.values():
        centre, lowers, uppers = laney_limits(*np.array(list(periods.values())).T)
        for (start, (x, n)), lower, upper in zip(periods.items(), lowers.tolist(), uppers.tolist(), strict=True):
            if rate := wilson(int(x), int(n)):
                points.append(ControlPoint(start, int(n), int(x), rate, centre, lower, upper))
    new_models = [Marker(day, "New model", version) for version, day in list(first_seen.items())[1:]]
    return ControlChart(target, period, points, event_markers(session, selection) + new_models)


def event_markers(session: Session, selection: Selection) -> list[Marker]:
    return [
        Marker(event.happened.date(), EventKind(event.kind).label, f"{event.scanner.name}. {event.note}".strip())
        for event in events(session, selection)
    ]
