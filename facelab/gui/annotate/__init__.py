"""The Annotate workspace: placing, checking and measuring landmarks."""
