"""Watches every CT exam for artefacts."""

__version__ = "0.1.0"
