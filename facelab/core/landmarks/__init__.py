"""Landmark schemes and sets, resampling, checks and measurements."""
