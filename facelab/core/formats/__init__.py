"""Scan files, landmark files and manifests."""
