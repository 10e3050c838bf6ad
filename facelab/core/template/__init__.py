"""One template for all faces, and its fit to a scan."""
