"""Starts and stops the parts of a running service."""
