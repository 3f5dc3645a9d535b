"""Training an encoder on unlabelled frames: SimCLR and DINO."""
