"""Bringing scans and landmarks into a project, and taking landmarks out."""
