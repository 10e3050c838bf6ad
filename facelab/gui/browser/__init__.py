"""The list of a project's scans."""
