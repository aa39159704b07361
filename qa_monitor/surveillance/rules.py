"""Every alert rule. Where two see one cause, the earlier names the alert."""

from qa_monitor.surveillance.conditions import Rule

RULES: list[Rule] = []
