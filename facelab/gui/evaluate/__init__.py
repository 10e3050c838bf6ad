"""The Evaluate workspace: curves, break-downs, misses, scores and the report."""
