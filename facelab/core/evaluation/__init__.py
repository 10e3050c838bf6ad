"""From scores to curves, figures and the report."""
