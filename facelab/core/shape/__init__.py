"""Morphometrics: superimposition, principal components, tests of effects, volumes and asymmetry."""
