"""Meshes, transforms, splines, geodesics and depth maps."""
