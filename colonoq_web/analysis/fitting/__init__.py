"""Fitting and activating models of Q, own encoders, and learned withdrawal timing."""
