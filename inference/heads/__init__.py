"""Small classifiers on stored features."""
