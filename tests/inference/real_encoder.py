"""The default encoder and the real clips' features, made once for all the tests that need them."""

from functools import cache

import numpy as np

from inference.encoders.loading import load_encoder
from inference.extract import extract_features
from tests.shared_data import shared


@cache
def real_encoder():
    return load_encoder(device="cpu")


@cache
def real_features(clip):
    """Read-only, since tests share them. Call it before patching anything that it runs."""
    features = extract_features(shared(f"clips/{clip}"), real_encoder())
    for value in (*vars(features).values(), *features.cues.values(), *features.extras.values()):
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    return features
