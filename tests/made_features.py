"""Simulated features whose Q is known, for tests that are not about pixels."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from inference.features import Features, FieldOfView, Validity
from inference.heads.colon import load_colon_head
from inference.heads.polyps import POLYP_SCORE
from inference.quality.model import load_model


def features_of(script, model=None, duration_s=None, **changes):
    """A letter a second: G good, P poor, O outside the body, M missing, F frozen."""
    model = model or load_model()
    letters = np.array(list(script))
    clusters = np.where(letters == "P", model.weights.argmin(), model.weights.argmax())
    points = model.centres[clusters]
    size = points.shape[1] - len(model.cue_names)
    cues = points[:, size:] / model.cue_scale + model.cue_mean
    validity = np.select([letters == "M", letters == "F"], [Validity.MISSING, Validity.FROZEN])
    return Features(
        encoder=model.encoder,
        field_of_view=FieldOfView(0, 0, 640, 480),
        duration_s=duration_s or float(len(script)),
        t_s=np.arange(len(script), dtype=float),
        embedding=points[:, :size].astype(np.float16),
        cues=dict(zip(model.cue_names, cues.T.astype(np.float32), strict=True)),
        validity=validity.astype(np.uint8),
        in_body=~np.isin(letters, ["O", "M"]),
        **changes,
    )


def moving(seconds, seed=0, *, start_s=0.0, noise=0.0, **changes):
    """Good views that change as real ones do. The same seed is the same footage."""
    still = features_of("G" * seconds, **changes)
    random = np.random.default_rng(seed)
    scenes = gaussian_filter1d(random.normal(size=(1200, still.embedding.shape[1])), 2, axis=0)
    rows = still.embedding + 0.06 * scenes[np.round(4 * (start_s + still.t_s)).astype(int)]
    rows += noise * np.random.default_rng([seed, 1]).normal(size=rows.shape)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return replace(still, embedding=rows.astype(np.float16))


def never_parked(parts):
    """The same samples as the default encoder would see them, if each showed something new."""
    random = np.random.default_rng(0)
    rows = [random.normal(size=(len(part.t_s), 384)) / 384**0.5 for part in parts]
    return [replace(part, embedding=each) for part, each in zip(parts, rows, strict=True)]


def spotted(script, features=None):
    """A letter a second. "." is plain mucosa, and each other letter has a look of its own.

    The spotter is sure of a capital. It fires weakly on x, y and z, and faintly on f and g, and
    misses other small letters.
    """
    features = features or moving(len(script))
    rng, embedding = np.random.default_rng(0), features.embedding.copy()
    looks = rng.normal(size=(26, embedding.shape[1]))
    for second, letter in enumerate(script):
        if letter != ".":
            look = looks[ord(letter.lower()) - ord("a")]
            look = look + 0.25 * rng.normal(size=len(look))
            embedding[second] = look / np.linalg.norm(look)
    weak = dict.fromkeys("xyz", 0.91) | dict.fromkeys("fg", 0.7)
    scores = [0.9995 if each.isupper() else weak.get(each, 0) for each in script]
    extras = features.extras | {POLYP_SCORE: np.array(scores, np.float32)}
    return replace(features, embedding=embedding, extras=extras)


def embedding_of_views(script):
    """Each letter is one view, with a camera's noise. Every dot is a view of its own."""
    random = np.random.default_rng(0)
    places = {letter: np.random.default_rng(ord(letter)).normal(size=384) for letter in script}
    rows = [random.normal(size=384) if letter == "." else places[letter] for letter in script]
    rows += 0.15 * random.normal(size=(len(script), 384))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def parked_at(features, rows):
    """Those samples all show the first of them."""
    embedding = features.embedding.astype(np.float32)
    embedding[rows] = embedding[rows][0] / np.linalg.norm(embedding[rows][0])
    return replace(features, embedding=embedding.astype(np.float16))


def organs_of(script):
    """A letter a second: C colon, U the upper gut, u unsure, L a lost view, O outside the body."""
    head, letters = load_colon_head(), np.array(list(script))
    rows = np.random.default_rng(len(script)).normal(0, 0.03, (len(script), len(head.mean)))
    looks = np.tile([0.0, -2, -2, 0], (len(script), 1))
    looks[:, 0] = np.select([letters == "U", letters == "u"], [4, 0.9], -2)
    rows += (looks - rows @ head.looks) @ np.linalg.pinv(head.looks)
    plain = features_of("".join(np.where(letters == "O", "O", "G")))
    cues = {"redness": 0.4, "yellowness": 0, "sharpness": np.where(letters == "L", -1, 0)}
    cues = {name: np.full(len(script), value, np.float32) for name, value in cues.items()}
    return replace(plain, embedding=(head.mean + rows).astype(np.float16), cues=plain.cues | cues)
