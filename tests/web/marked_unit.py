"""Stored procedures whose polyps follow one look, ready to be fitted to."""

import numpy as np

from colonoq_web.analysis.scoring.marks import add_mark
from inference.features import load_features, save_features
from tests.made_units import POOR, planted_looks, shuffled
from tests.web import factories
from tests.web.videos import drawn_video


def marked_unit(user, sites=("North",) * 10, *, shuffle=False, seed=0):
    """The polyps follow poor views, so a fitted model disagrees with the starter."""
    rng, made = np.random.default_rng(seed), []
    for site in sites:
        looks, polyps = planted_looks(rng, POOR, stretches=int(rng.integers(7, 11)))
        script = "".join("P" if look == POOR else "G" for look in looks)
        procedure = factories.procedure(script, at=site, polyps=len(polyps), withdrawal_start_s=0)
        extraction = procedure.videos.get().extraction
        features = load_features(extraction.features)
        features.embedding[:] += rng.normal(0, 0.002, features.embedding.shape).astype(np.float16)
        save_features(features, extraction.features)
        extraction.review_copy.write_bytes(drawn_video())
        for start_s, end_s in shuffled(rng, polyps, len(looks)) if shuffle else polyps:
            add_mark(user=user, procedure=procedure, kind="polyp", start_s=start_s, end_s=end_s)
        made.append(procedure)
    return made
