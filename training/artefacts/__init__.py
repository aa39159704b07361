"""Training of the artefact network, on artefacts simulated over real anatomy."""
