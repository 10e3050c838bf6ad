"""Trimming a scan by hand."""
