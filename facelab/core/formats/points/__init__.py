"""Landmark formats, one a module. `formats.landmark_files` holds their table."""
