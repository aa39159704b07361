"""Fitting spectral calibrations, and simulated scanners to try them on."""
