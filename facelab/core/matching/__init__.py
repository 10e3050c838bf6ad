"""The matching methods and gallery search."""
