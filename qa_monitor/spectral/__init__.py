"""The channels of a spectral scan in, attenuation at any energy out."""
