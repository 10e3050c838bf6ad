"""Finding the face in a scan and proposing its landmarks."""
