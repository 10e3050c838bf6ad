"""A project as jobs see it: one `Scan` for each scan, one cache, edits with their history, guarded outputs."""
