import os
import shutil
from contextlib import redirect_stdout

import pytest

from colonoq_web.cli.train import simclr
from inference.encoders.folder import read_encoder_folder
from tests.shared_data import shared
from tests.system.installation import assert_refused


@pytest.fixture
def fresh(fresh, tmp_path):
    (tmp_path / "in").mkdir()
    for still in sorted(shared("stills/hyperkvasir/images/polyp").iterdir())[:2]:
        shutil.copy(still, tmp_path / "in")
    return fresh


def test_bad_options_are_refused(fresh):
    for arguments, cause in (
        ("absent --out out", "DATA must be a folder"),
        ("in --out out --batch-size 1", "--batch-size"),
        ("in --out out --cache out/frames", "outside --out"),
        (f"in --out out --weights {__file__}", "--weights"),
    ):
        assert_refused(fresh.run("train", "simclr", *arguments.split()), cause)
    assert not (fresh.folder / "out").exists()


def test_a_run_outlasts_the_reader_of_its_progress(fresh):
    reading, writing = os.pipe()
    os.close(reading)
    options = {"steps": 1, "encoder": "test_resnet", "picture_size": 32, "keep_all": True}
    with os.fdopen(writing, "w") as unread, redirect_stdout(unread):
        simclr(str(fresh.folder / "in"), fresh.folder / "ours", **options)
    assert read_encoder_folder(fresh.folder / "ours").training["steps"] == 1


def test_training_writes_an_encoder_folder_and_needs_no_installation(fresh):
    options = "--steps 2 --batch-size 2 --encoder test_resnet --picture-size 32 --keep-all"
    trained = fresh.run("train", "simclr", "in", "--out", "ours", *options.split())
    assert (trained.returncode, trained.stderr) == (0, "")
    assert not fresh.data.exists()
    assert str(read_encoder_folder(fresh.folder / "ours").id) in trained.stdout
