"""Scan formats, one a module. `formats.scans` holds their table."""
