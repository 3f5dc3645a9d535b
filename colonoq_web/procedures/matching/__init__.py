"""Finding a video's procedure: by a reference in its name, or else by its room and time.

A wrong match would put one physician's score on another, so any doubt leaves the video waiting.
"""
