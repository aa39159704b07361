"""Every alert rule."""

from qa_monitor.surveillance.capacity import backlog, filling_disk
from qa_monitor.surveillance.conditions import Rule
from qa_monitor.surveillance.phantom_qc import failed_phantoms, missing_phantoms
from qa_monitor.surveillance.ring_drift import drifting_rings
from qa_monitor.surveillance.rising_rate import rising_rates
from qa_monitor.surveillance.silence import silent_scanners
from qa_monitor.surveillance.spectral_drift import drifting_spectra

RULES: list[Rule] = [
    drifting_rings,
    failed_phantoms,
    drifting_spectra,
    rising_rates,
    missing_phantoms,
    silent_scanners,
    backlog,
    filling_disk,
]
