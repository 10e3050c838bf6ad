"""The Shape workspace: from landmarks to findings."""
