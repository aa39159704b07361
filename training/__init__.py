"""Simulation, training and calibration. Needs the `train` extra."""
