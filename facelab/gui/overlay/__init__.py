"""One face laid on another, as Match, Evaluate and Shape show it."""
