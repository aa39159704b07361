"""Every alert rule. Where two see one cause, the earlier names the alert."""

from qa_monitor.surveillance.capacity import backlog, filling_disk
from qa_monitor.surveillance.conditions import Rule
from qa_monitor.surveillance.rising_rate import rising_rates
from qa_monitor.surveillance.silence import silent_scanners

RULES: list[Rule] = [
    rising_rates,
    silent_scanners,
    backlog,
    filling_disk,
]
