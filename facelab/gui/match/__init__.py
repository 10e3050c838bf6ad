"""The Match workspace: identifying probes, comparing two scans, and stored runs."""
