"""Matching, identifying and verifying, and evaluating how well a method does."""
