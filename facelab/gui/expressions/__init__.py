"""The Expressions workspace, and its preview for Annotate."""
