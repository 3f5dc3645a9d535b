"""A physician's one thing to change, and the procedures that show it."""
