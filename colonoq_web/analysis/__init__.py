"""From a video to its score. The only app that runs `inference`."""
