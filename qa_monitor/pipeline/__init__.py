"""Runs the analysis on workers, and stores what they find."""
