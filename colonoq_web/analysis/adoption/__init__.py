"""Using a hospital's own encoder for Q: a second set of features, and a model fitted to it."""
