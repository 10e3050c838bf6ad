"""What `robust` knows: a face model, and the calibration of its score."""
