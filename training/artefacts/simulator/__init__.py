"""Simulated artefacts.

Only the error is simulated: a sinogram is corrupted, the difference is reconstructed, and that is
added to the untouched slice. The real noise and sharpness stay, and the difference labels the heat map.
"""
