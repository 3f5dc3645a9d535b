"""Taking a video in, placing it among its parts, and extracting its features."""
