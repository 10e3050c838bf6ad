"""FaceLab."""
