"""Reading an invented download."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.datasets.real_colon import (
    ListedVideo,
    choose_frames,
    frame_number,
    lesion_spans,
    list_videos,
    numbered_files,
    pack_frames,
    withdrawal_span,
)
from inference.errors import RefusedInputError
from inference.features import Validity
from tests.real_colon_download import LESIONS, PHASES, VIDEOS, write_download, write_phases
from tests.recordings import distance_from, extract


@pytest.fixture
def root(tmp_path):
    return write_download(tmp_path / "download")


def _quietly(done, total):
    assert 0 < done <= total


def _counts(video):
    return video.polyps, video.adenomas, video.serrated_lesions


def test_counts_leave_out_what_was_no_polyp_and_unknown_is_never_zero(root):
    first, second, _ = list_videos(root)
    assert (_counts(first), _counts(second), second.bbps) == ((3, 1, 1), (0, 0, 0), None)
    (root / "lesion_info.csv").write_text(LESIONS.replace(",HP", ","))
    assert _counts(list_videos(root)[0]) == (3, None, None)
    (root / "lesion_info.csv").write_text("\n".join(LESIONS.splitlines()[:-1]))
    assert _counts(list_videos(root)[0]) == (None, None, None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fps", "rate", "no column fps"),
        ("002-001", "../002-001", "Row 3.*name"),
        ("002-001", "001-001", "twice"),
        ("2.5,30,4", "0,30,4", "fps"),
        ("72", "old", "Row 2"),
        ("2.5,30,4", "2.5,inf,4", "whole number"),
    ],
)
def test_a_broken_table_is_refused(root, old, new, cause):
    (root / "video_info.csv").write_text(VIDEOS.replace(old, new))
    with pytest.raises(RefusedInputError, match=cause):
        list_videos(root)


@given(st.integers(0, 10**6), st.sampled_from([".jpg", ".0.jpg", ".xml", ".0.xml"]))
def test_frame_numbers_are_read_either_way(number, ending):
    assert frame_number(f"001-001_{number}{ending}") == number
    assert frame_number(f"._001-001_{number}{ending}") is None


@given(st.sampled_from([25, 29.97, 30, 59.94]), st.integers(1, 5000))
def test_the_chosen_frames_do_not_drift(fps, count):
    video = ListedVideo(None, "001-001", fps, count, None, "", None, 0, {})
    chosen = choose_frames(video, {number: number for number in range(count)})
    assert len(chosen) - 1 < count / fps <= len(chosen)
    assert np.abs(chosen - fps * np.arange(len(chosen))).max() <= 1


def test_packed_frames_keep_their_moments_around_a_hole(root, tmp_path):
    video = list_videos(root)[0]
    frames = choose_frames(video, numbered_files(video, "frames"))
    moments_s = np.array([frame_number(frame.name) / video.fps for frame in frames])
    frames[5] = None
    for name in ("a.mov", "b.mov"):
        pack_frames(frames, tmp_path / name, _quietly)
    assert (tmp_path / "a.mov").read_bytes() == (tmp_path / "b.mov").read_bytes()
    features = extract(tmp_path / "a.mov")
    assert features.duration_s == 12
    assert np.flatnonzero(features.validity == Validity.MISSING).tolist() == [5]
    assert np.delete(distance_from(features, moments_s), 5).max() < 0.03


def test_half_a_video_is_refused(root):
    video = replace(list_videos(root)[0], frames=60)
    with pytest.raises(RefusedInputError, match="13 of 24 seconds"):
        choose_frames(video, numbered_files(video, "frames"))


def test_a_lesion_runs_from_its_first_box_to_its_last_unless_files_are_lacking(root):
    video = list_videos(root)[0]
    assert lesion_spans(video, _quietly)["001-001_1"] == (4.0, 6.0)
    (root / "001-001_annotations/001-001_10.xml").unlink()
    with pytest.raises(RefusedInputError, match="29 of 30"):
        lesion_spans(video, _quietly)
    (root / "001-001_annotations/001-001_10.xml").write_text("<annotation><obj")
    with pytest.raises(RefusedInputError, match="cannot be read"):
        lesion_spans(video, _quietly)


@pytest.mark.parametrize(
    ("phases", "cause"), [(PHASES[:20], "stops before"), (["insertion"] * 30, "no frame as the")]
)
def test_phases_that_do_not_show_the_withdrawal_give_none(root, phases, cause):
    write_phases(root / "001-001.csv", phases)
    with pytest.raises(RefusedInputError, match=cause):
        withdrawal_span(list_videos(root)[0])
