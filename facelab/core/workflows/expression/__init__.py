"""Learning expressions from a control group, and putting them on scans."""
