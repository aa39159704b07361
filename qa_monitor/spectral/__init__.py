"""Virtual monochromatic maps from spectral channels."""
