"""The dialogs that import scans and landmarks, and export landmarks."""
