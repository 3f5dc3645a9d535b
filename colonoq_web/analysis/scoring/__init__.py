"""A procedure's marks, withdrawal and score, from stored features alone."""
