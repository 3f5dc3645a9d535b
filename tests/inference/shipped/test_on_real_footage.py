"""The shipped starter and in-body head, on footage that they were not fitted on."""

import csv

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_images
from sklearn.metrics import roc_auc_score

from inference.extract import extract_features
from inference.heads.in_body import load_in_body_head
from inference.quality.model import load_model
from inference.quality.repeats import find_copies
from inference.video.cues import measure_cues
from tests.inference.real_encoder import real_encoder, real_features
from tests.recordings import write_video
from tests.shared_data import shared


def _q_frame(embedding, cues):
    starter = load_model()
    return starter.q(starter.assign(embedding, cues))


def _clip_q(clip):
    return _q_frame(real_features(clip).embedding, real_features(clip).cues)


def _measure(images):
    pictures = np.stack([image.resize((224, 224)) for image in images])
    return real_encoder().embed(pictures), measure_cues(pictures)


def _still(name):
    with Image.open(min(shared(f"stills/hyperkvasir-23-sample/{name}").iterdir())) as still:
        return still.convert("RGB").resize((224, 224))


def test_both_name_the_default_encoder():
    assert load_model().encoder == load_in_body_head().encoder == real_encoder().id


@pytest.mark.slow
def test_q_frame_separates_clear_from_poor_views():
    q = {"clear": [], "poor": []}
    for row in csv.DictReader(shared("clips/view-labels.csv").read_text().splitlines()):
        t_s = real_features(row["clip"]).t_s
        within = (t_s >= float(row["start_s"])) & (t_s < float(row["end_s"]))
        q[row["view"]].extend(_clip_q(row["clip"])[within])
    labels = [1] * len(q["clear"]) + [0] * len(q["poor"])
    assert roc_auc_score(labels, q["clear"] + q["poor"]) >= 0.95
    assert np.mean(q["clear"]) - np.mean(q["poor"]) >= 0.35


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["lumen-no-border.mp4", "polyp-appears.mp4"])
def test_clear_video_from_other_hospitals_scores_high(clip):
    assert np.median(_clip_q(clip)) > 0.85


@pytest.mark.slow
def test_q_frame_falls_with_blur_but_not_with_resolution_or_an_inset():
    still = _still("ulcerative-colitis-grade-1")
    with_inset = still.copy()
    with_inset.paste((20, 130, 110), (0, 152, 76, 224))
    variants = [still, still.resize((144, 144)), with_inset, still.filter(ImageFilter.BoxBlur(7))]
    q = _q_frame(*_measure(variants))
    assert q[:3].min() > 0.85
    assert q[3] < 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    "clip", ["inspection-a.mp4", "inspection-b.mp4", "lumen-no-border.mp4", "polyp-appears.mp4"]
)
def test_a_colon_is_inside_the_body_throughout(clip):
    assert real_features(clip).in_body.all()
    assert not real_features(clip).doubtful


@pytest.mark.slow
def test_a_smaller_excerpt_in_another_codec_is_a_copy_and_the_next_clip_is_not(tmp_path):
    with av.open(str(shared("clips/inspection-b.mp4"))) as clip:
        frames = [frame.to_image(width=280, height=192) for frame in clip.decode(video=0)]
    path = tmp_path / "excerpt.avi"
    write_video(path, lambda t_s: frames[round(25 * (t_s + 3.48))], 16, rate=5, codec="mpeg4")
    excerpt = extract_features(path, real_encoder(), spot_polyps=False)

    copies = find_copies(
        [excerpt, real_features("inspection-a.mp4"), real_features("inspection-b.mp4")]
    )

    assert {index: copy.locate(5) for index, copy in copies.items()} == {0: (2, 8.5)}


@pytest.mark.slow
def test_open_surgery_does_not_pass_for_a_colonoscopy():
    features = real_features("not-a-colonoscopy.mp4")
    assert features.doubtful or not features.in_body.any()


def test_dye_and_stool_are_clearly_inside():
    stills = [_still(name) for name in ("dyed-lifted-polyps", "bbps-0-1", "impacted-stool")]
    assert (load_in_body_head().score(*_measure(stills)) >= 1).all()


@pytest.mark.slow
def test_photographs_text_and_plain_cloth_colours_are_clearly_outside():
    scenes = [Image.fromarray(photograph) for photograph in load_sample_images().images]
    for paper, ink in (("white", "black"), ("navy", "white"), ((230, 170, 150), "black")):
        scenes.append(Image.new("RGB", (640, 480), paper))
        ImageDraw.Draw(scenes[-1]).text((90, 200), "TEST PATIENT 1950-01-01", ink, font_size=32)
    scenes += [Image.new("RGB", (8, 8), colour) for colour in ((70, 140, 190), (50, 140, 115))]
    assert (load_in_body_head().score(*_measure(scenes)) <= -1).all()
