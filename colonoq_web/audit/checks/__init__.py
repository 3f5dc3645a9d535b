"""Checking the machine against blind reviewers, and the report against the video."""
