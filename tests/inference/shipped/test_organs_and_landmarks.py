"""The colon head and the probes on real pictures. `benchmarks.probes` measures them in full."""

from functools import cache

import av
import numpy as np
import pytest
from PIL import ImageFilter

from benchmarks.probes import Studio, read_still
from inference.features import runs
from inference.heads.colon import not_colon
from inference.heads.probes import CECUM_PROBE, load_probe, poor_preparation_share, suggest_cecum
from inference.training.probe_pictures import is_held_back
from tests.inference.real_encoder import real_encoder, real_features
from tests.shared_data import shared

pytestmark = pytest.mark.slow
CLIPS = ["inspection-a.mp4", "inspection-b.mp4", "lumen-no-border.mp4", "polyp-appears.mp4"]


def _studio():
    return Studio(real_encoder())


def _paths(pattern):
    return sorted(shared("stills").glob(f"{pattern}/*"))


@cache
def _held_back(pattern, count):
    return _studio().measure(map(read_still, _paths(pattern)[1::2][:count]))


@cache
def _lost():
    stills = map(read_still, _paths("hyperkvasir/images/bbps-2-3")[:6])
    return _studio().measure(still.filter(ImageFilter.GaussianBlur(10)) for still in stills)


def _other_organ(*stretches):
    return runs(not_colon([_studio().recording(*stretches)]))


def test_an_oesophagus_is_told_from_the_colon_beside_it():
    gullet = _studio().recording(_held_back("gastrovision/oesophagus", 16))
    clips = [real_features(clip) for clip in CLIPS[:2]]
    assert not_colon([gullet]).all()
    assert runs(not_colon([gullet, *clips])) == [(0, 16)]
    assert runs(not_colon([*clips, gullet])) == [(42, 58)]


def test_close_ups_of_surgery_are_no_colon_even_in_warm_light():
    with av.open(str(shared("clips/not-a-colonoscopy.mp4"))) as clip:
        frame = next(clip.decode(video=0)).to_image()
    warm = frame.convert("RGB", (1.05, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.75, 0))
    crops = [each.crop((x, 60, x + 280, 300)) for each in (frame, warm) for x in (0, 180, 360)]
    assert _other_organ(_studio().measure(crops)) == [(0, 6)]
    close = [frame.crop((x, 200, x + 160, 320)) for x in (380, 400, 420)]
    assert _other_organ(np.tile(_studio().measure(close), (7, 1))) == [(0, 21)]


@pytest.mark.parametrize("kind", ["ulcerative*", "dyed*", "retroflex-rectum", "ileum", "bbps-0-1"])
def test_an_unusual_colon_is_still_a_colon(kind):
    assert not _other_organ(np.tile(_held_back(f"hyperkvasir-23-sample/{kind}", 4), (15, 1)))


def test_lost_views_are_neither_another_organ_nor_stool_nor_the_cecum():
    lost = _studio().recording(np.tile(_lost(), (20, 1)))
    assert not not_colon([lost]).any()
    assert poor_preparation_share([lost], 0, 120) == 0
    assert not suggest_cecum([lost])


@pytest.mark.parametrize("clip", CLIPS)
def test_a_mostly_clean_clip_is_a_colon_with_little_stool_and_no_cecum(clip):
    features = real_features(clip)
    assert not not_colon([features]).any()
    assert poor_preparation_share([features], 0, features.duration_s) <= 0.1
    assert not suggest_cecum([features])


def test_stills_of_stool_read_high():
    stool = _studio().recording(_held_back("hyperkvasir/images/bbps-0-1", 10))
    assert poor_preparation_share([stool], 0, 10) >= 0.8


def test_the_cecum_is_found_in_held_back_stills():
    paths = [each for each in _paths("hyperkvasir/images/normal-cecum") if is_held_back(each)]
    ceca = _studio().measure(map(read_still, paths[:24]))
    colon = _held_back("gastrovision/normal-colon", 40)

    def called_the_cecum(rows):
        return np.mean(load_probe(CECUM_PROBE).logits(_studio().recording(rows).embedding) >= 0)

    assert called_the_cecum(ceca) >= 0.7
    assert called_the_cecum(colon) <= 0.25
    errors_s = _studio().cecum_errors_s(colon, _lost(), ceca, with_insertion=True, count=20)
    assert np.mean(np.abs(errors_s) <= 30) >= 0.85
