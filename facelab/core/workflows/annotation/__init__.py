"""Proposing, reviewing, checking and measuring landmarks, by one observer or several."""
