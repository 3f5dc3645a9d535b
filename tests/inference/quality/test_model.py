import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.errors import ModelError
from inference.quality.model import DetectionCurve, load_model, pack_model, unpack_model

MODEL = replace(load_model(), detection=DetectionCurve((0.2, 0.8), (0.5, 1.0)), familiar_within=0.4)
ARCHIVE = pack_model(MODEL)
with zipfile.ZipFile(io.BytesIO(ARCHIVE)) as _packed:
    MEMBERS = {name: _packed.read(name) for name in _packed.namelist()}


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packing:
        for name, content in members.items():
            packing.writestr(name, content)
    return archive.getvalue()


def described(**changes):
    description = json.loads(MEMBERS["model.json"]) | changes
    return zipped(MEMBERS | {"model.json": json.dumps(description)})


def test_a_model_survives_the_journey():
    arrived = unpack_model(ARCHIVE)
    assert pack_model(arrived) == ARCHIVE
    assert arrived.detection_chance(np.array([0, 0.5, 1])) == pytest.approx([0.5, 0.75, 1])


REFUSED = [
    (b"not a zip", "not a whole zip"),
    (ARCHIVE[:-30], "not a whole zip"),
    (zipped(MEMBERS | {"notes.txt": ""}), "and nothing else"),
    (zipped({f"../{name}": each for name, each in MEMBERS.items()}), "and nothing else"),
    (zipped(MEMBERS | {"model.json": " " * 3_000_000}), "far too large"),
    (zipped(MEMBERS | {"model.json": "[" * 100_000}), "not a readable model"),
    (zipped(MEMBERS | {"model.safetensors": b"\x80\x04"}), "not a readable model"),
    (described(format_version=2), "newer ColonoQ"),
    (described(format_version=0), "format version"),
    (described(surprise=1), "not a readable model"),
    (described(name="../up"), "its name"),
    (described(kind="perfect"), "its kind"),
    (described(encoder={"name": 1, "weights_sha256": "", "preprocessing": 1}), "its encoder"),
    (described(fitted_on={"polyps": float("nan")}), "fitted on"),
    (described(cluster_names=["a\0"] * 10), "needs a name"),
    (described(cluster_names=["a"] * 9), "do not agree"),
    (described(bias=float("inf")), "finite"),
    (described(bias="1"), "finite"),
    (described(alpha=-1), "alpha"),
    (described(window_s=0), "window"),
    (described(familiar_within=float("nan")), "familiar"),
    (described(detection={"q": [0.1], "chance": [1.5]}), "chances of detection"),
    (described(detection={"q": [0.9, 0.1], "chance": [0, 1]}), "chances of detection"),
    (pack_model(replace(MODEL, weights=MODEL.weights * np.nan)), "finite"),
    (pack_model(replace(MODEL, centres=MODEL.centres * 1e200)), "finite"),
    (pack_model(replace(MODEL, centres=MODEL.centres[0])), "do not agree"),
]


@pytest.mark.parametrize(("archive", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_archive_is_refused_with_its_cause(archive, cause):
    with pytest.raises(ModelError, match=cause):
        unpack_model(archive)


@given(st.integers(-200, 200), st.integers(1, 255))
def test_a_damaged_byte_is_refused_or_harmless(place, flipped):
    damaged = bytearray(zipped(MEMBERS))
    damaged[place] ^= flipped
    try:
        arrived = pack_model(unpack_model(bytes(damaged)))
    except ModelError:
        return
    assert arrived == ARCHIVE
