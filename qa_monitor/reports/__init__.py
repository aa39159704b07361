"""Scheduled reports, and messages to the outside."""
