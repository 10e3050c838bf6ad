"""Trains the face detector on simulated scans: see __main__.py."""
