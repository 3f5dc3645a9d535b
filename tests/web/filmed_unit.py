"""Stored procedures with simulated default features, and originals that can be embedded again."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from colonoq_web.analysis.scoring.marks import add_mark
from inference.features import FieldOfView, load_features, save_features
from inference.quality.model import load_model
from tests.recordings import SIZE, room, tissue, write_video
from tests.web import factories

# Each polyp follows a stretch that is poor to the default encoder, and blue in the video.
_STRETCH = "G" * 12 + "P" * 9
_POLYP_S = 20


@cache
def _footage(script):
    def scene(t_s):
        return (room if script[int(t_s)] == "P" else tissue)(t_s)

    with tempfile.TemporaryDirectory() as folder:
        return write_video(Path(folder, "film.mp4"), scene, len(script), rate=1).read_bytes()


def filmed(*scripts, **fields):
    procedure = factories.procedure(*scripts, **{"polyps": 0, "withdrawal_start_s": 0, **fields})
    for video, script in zip(procedure.videos.all(), scripts, strict=True):
        video.original.write_bytes(_footage(script))
        features = load_features(video.extraction.features)
        noise = np.random.default_rng(video.pk).normal(0, 0.002, features.embedding.shape)
        features.embedding[:] += noise.astype(np.float16)
        whole = replace(features, field_of_view=FieldOfView(0, 0, *SIZE))
        save_features(whole, video.extraction.features)
    return procedure


def filmed_unit(user, count=10):
    unit = [filmed(_STRETCH * 3, polyps=3) for _ in range(count)]
    for procedure in unit:
        for start_s in _POLYP_S + len(_STRETCH) * np.arange(3.0):
            add_mark(
                user=user, procedure=procedure, kind="polyp", start_s=start_s, end_s=start_s + 1
            )
    return unit


def model_on(encoder, width, name="own"):
    """The starter's weights on random centres, in another encoder's space."""
    starter = load_model()
    shape = len(starter.weights), width + len(starter.cue_names)
    centres = np.random.default_rng(0).normal(0, 0.1, shape)
    return replace(starter, name=name, kind="fitted", encoder=encoder, centres=centres)
