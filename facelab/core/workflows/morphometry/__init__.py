"""Measuring how faces differ."""
