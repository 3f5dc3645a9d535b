import json
import shutil
import socket
import subprocess
import sys

import av
import pytest

from tests.shared_data import shared
from tests.system.installation import assert_refused


def test_analyze_joins_numbered_parts_in_natural_order_without_a_data_folder(fresh, tmp_path):
    clips = {"VID_10.mp4": "polyp-appears.mp4", "VID_9.mp4": "inspection-a.mp4"}
    for name, clip in clips.items():
        shutil.copy(shared(f"clips/{clip}"), tmp_path / name)
    found = json.loads(fresh.run("analyze", *clips, "--json", cold=True).stdout)
    timeline = found["timeline"]
    assert (found["model"], found["withdrawal"]["source"]) == ("starter-2", "whole_recording")
    assert found["duration_s"] == found["withdrawal"]["end_s"] == pytest.approx(22.3, abs=0.7)
    assert timeline["t_s"][:16] == list(range(16))
    assert len({len(column) for column in timeline.values() if column}) == 1
    assert found["q_offline"] == pytest.approx(found["mean_q"] * found["duration_s"] / 60)
    assert not fresh.data.exists()


def test_analyze_reads_a_folder_of_frames_and_sums_up_in_words(fresh, tmp_path):
    (tmp_path / "frames").mkdir()
    with av.open(shared("clips/inspection-a.mp4")) as clip:
        for number, frame in zip(range(100), clip.decode(video=0), strict=False):
            frame.to_image().save(tmp_path / "frames" / f"frame_{number}.jpg")
    assert_refused(fresh.run("analyze", "frames"), "rate")
    summary = fresh.run("analyze", "frames", "--frame-rate", 25, "--withdrawal", 1, "0:04").stdout
    for text in ("Q-minutes", "0:01 to 0:04", "not fitted to polyp detection"):
        assert text in summary


def test_refusals_exit_2_with_one_line(fresh, tmp_path):
    clip = shared("clips/polyp-appears.mp4")
    (tmp_path / "empty.mp4").touch()
    assert_refused(fresh.run("analyze", "empty.mp4"), "empty")
    assert_refused(fresh.run("analyze", clip, "absent.mp4"), "Part 2")
    assert_refused(fresh.run("analyze", clip, clip), "same video")
    assert_refused(fresh.run("analyze", clip, "--withdrawal", 5, 2), "after the start")
    assert_refused(fresh.run("analyze", clip, "--model", tmp_path), "model")
    assert_refused(fresh.run("adduser", "a", "--role", "king"), "not a role")
    assert_refused(fresh.run("token", "nobody"), "no active user")
    with socket.create_server(("127.0.0.1", fresh.port)):
        assert_refused(fresh.run("up", "--port", fresh.port), "in use")
    fresh.env["COLONOQ_WEIGHTS_DIR"] = str(tmp_path)
    assert_refused(fresh.run("up", "--port", fresh.port), "model.safetensors")


def test_users_tokens_and_watching_work_on_a_new_data_folder(fresh, tmp_path):
    assert fresh.run("adduser", "Dr A", "--role", "physician", "--site", "North").returncode == 0
    assert_refused(fresh.run("adduser", "Dr A", "--role", "manager"), "already a user")
    assert fresh.run("token", "Dr A").stdout.strip().isalnum()
    assert (fresh.data / "secret-key").stat().st_mode & 0o077 == 0
    (tmp_path / "share").mkdir()
    shutil.copy(shared("clips/polyp-appears.mp4"), tmp_path / "share")
    assert "Took video 1" in fresh.run("watch", "share", "--once", "--settle", 0).stdout
    rename = (
        "import colonoq_web.wsgi; from colonoq_web.accounts.models import Site;"
        "site = Site.objects.get(); site.name = 'Northern General'; site.save()"
    )
    subprocess.run([sys.executable, "-c", rename], env=fresh.env, check=True)
    by_former_name = fresh.run("watch", "share", "--once", "--site", "North")
    assert "videos of Northern General" in by_former_name.stdout


def test_the_web_process_loads_no_torch(fresh):
    program = (
        "import sys, colonoq_web.wsgi, colonoq_web.urls;"
        "print(sorted({'torch', 'timm', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env=fresh.env) == b"[]\n"
