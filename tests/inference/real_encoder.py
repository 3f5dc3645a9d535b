"""The default encoder, loaded once for all the tests that need it."""

from functools import cache

from inference.encoders.loading import load_encoder


@cache
def real_encoder():
    return load_encoder(device="cpu")
