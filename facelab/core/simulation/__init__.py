"""FaceLab's own parametric face, a simulated scanner and degradations."""
