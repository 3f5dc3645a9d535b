import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from inference.errors import InferenceError
from inference.training.self_supervised.frame_cache import Frame, encode
from inference.training.self_supervised.loop import COLLAPSE, supervise
from inference.training.self_supervised.objectives import build_objective
from inference.training.self_supervised.processes import this_process, within_memory
from inference.training.self_supervised.run import Run, train_encoder
from tests.inference.training.self_supervised import one_step
from tests.made_frames import RECIPES, drawn, made_cache, training_of
from tests.shared_data import ROOT


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    """A GPU's convolutions do not repeat to the last bit."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def _interrupt_at_first_step(line):
    if line.startswith("Step"):
        os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.slow
def test_two_processes_give_the_gradient_of_one_with_the_whole_batch(frame_cache, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr", "127.0.0.1", "--nproc-per-node", "2", "-m", one_step.__name__]
    subprocess.run([*torchrun, *options, frame_cache.folder, tmp_path], cwd=ROOT, check=True)
    for method in RECIPES:
        alone = one_step.after_one_step(method, frame_cache, tmp_path)
        assert sum(value.abs().max() > 1e-4 for value in alone.values()) > 0.9 * len(alone)
        for rank in (0, 1):
            shared = load_file(tmp_path / f"{method}-{rank}")
            assert shared.keys() == alone.keys()
            for name, value in alone.items():
                assert (shared[name] - value).float().norm() <= 1e-3 * value.float().norm() + 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("method", RECIPES)
def test_a_resumed_run_equals_an_unbroken_one(method, frame_cache, tmp_path):
    recipe, lines = RECIPES[method], []
    assert train_encoder(Run(recipe, tmp_path / "unbroken", lines.append, print), frame_cache)
    assert lines[1].startswith("Step 1 of 6: loss")
    assert lines[1].endswith(" left")

    broken = Run(recipe, tmp_path / "broken", _interrupt_at_first_step, print)
    for _ in range(3):  # into the second epoch, and past the prototypes' thaw
        assert not train_encoder(broken, frame_cache)
        assert not (broken.out / "encoder.json").exists()
    lines.clear()
    assert train_encoder(replace(broken, say=lines.append, workers=1), frame_cache)
    assert "from step 3" in lines[0]

    assert train_encoder(
        Run(replace(recipe, steps=0), tmp_path / "start", print, print), frame_cache
    )
    unbroken, resumed, start = (
        (tmp_path / name / "model.safetensors").read_bytes()
        for name in ("unbroken", "broken", "start")
    )
    assert unbroken == resumed != start
    assert {path.name for path in broken.out.iterdir()} == {"encoder.json", "model.safetensors"}
    assert len({path.stat().st_mode for path in broken.out.iterdir()}) == 1


def test_a_run_that_is_killed_has_saved_on_its_own(frame_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("inference.training.self_supervised.loop._SAVE_EVERY_S", 0)
    supervise(training_of(RECIPES["simclr"], frame_cache, tmp_path / "saved"), 2, print, print)
    assert training_of(RECIPES["simclr"], frame_cache, tmp_path / "saved").steps_done == 2


def test_a_long_run_gives_its_time_left_in_days(frame_cache, tmp_path):
    def note(line):
        lines.append(line)
        _interrupt_at_first_step(line)

    lines, recipe = [], replace(RECIPES["simclr"], steps=10**9)
    supervise(training_of(recipe, frame_cache, tmp_path / "saved"), recipe.steps, note, print)
    assert lines[0].endswith(" days left")


def test_a_checkpoint_serves_only_its_own_run(frame_cache, tmp_path):
    recipe, path = RECIPES["simclr"], tmp_path / "checkpoint"
    training_of(recipe, frame_cache, path).save()
    other_frames = made_cache(tmp_path / "other", [[Frame(drawn(t_s, 5)) for t_s in range(20)]])
    for other, cache, cause in (
        (replace(recipe, steps=7), frame_cache, r"steps \(6, not 7\)"),
        (RECIPES["dino"], frame_cache, "method"),
        (recipe, other_frames, "frames"),
    ):
        with pytest.raises(InferenceError, match=cause):
            training_of(other, cache, path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InferenceError, match="damaged"):
        training_of(recipe, frame_cache, path)
    save_file({}, path, {"colonoq": json.dumps({"format_version": 2})})
    with pytest.raises(InferenceError, match="newer"):
        training_of(recipe, frame_cache, path)


def test_a_finished_encoder_is_not_overwritten(frame_cache, tmp_path):
    run = Run(replace(RECIPES["simclr"], steps=0), tmp_path, print, print)
    train_encoder(run, frame_cache)
    with pytest.raises(InferenceError, match="already holds"):
        train_encoder(run, frame_cache)


def test_files_that_the_run_would_delete_are_refused(frame_cache, tmp_path):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished" / "video.mp4").touch()
    with pytest.raises(InferenceError, match="holds other files"):
        train_encoder(Run(RECIPES["simclr"], tmp_path, print, print), frame_cache)
    assert (tmp_path / "unfinished" / "video.mp4").exists()


def test_two_runs_do_not_share_a_folder(frame_cache, tmp_path):
    def start_another(_line):
        train_encoder(run, frame_cache)

    run = Run(RECIPES["simclr"], tmp_path, start_another, print)
    with pytest.raises(InferenceError, match="Another run"):
        train_encoder(run, frame_cache)


@pytest.mark.slow
def test_only_a_collapse_is_warned_of(frame_cache, tmp_path):
    black = made_cache(tmp_path / "black", [[Frame(encode(0 * frame_cache.picture(0)))] * 8])
    for cache, expected in ((frame_cache, []), (black, [COLLAPSE])):
        warnings = []
        supervise(training_of(RECIPES["dino"], cache, tmp_path / "none"), 3, print, warnings.append)
        assert warnings == expected


def test_a_run_that_diverges_stops(frame_cache, tmp_path):
    training = training_of(RECIPES["simclr"], frame_cache, tmp_path / "checkpoint")
    training.objective.head[0].weight.data[0, 0] = torch.inf
    with pytest.raises(InferenceError, match="diverged at step 1"):
        training.step()


def test_a_batch_beyond_the_machines_memory_is_refused():
    recipe = replace(RECIPES["dino"], batch_size=10**8)
    with (
        pytest.raises(InferenceError, match="Lower --batch-size"),
        within_memory(build_objective(recipe).result(), recipe, this_process()),
    ):
        pass


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"architecture": "no_such_model"}, "no model called"),
        ({"architecture": "test_resnet"}, "needs a plain vision transformer"),
        ({"picture_size": 40}, "multiple of 16"),
        ({"pretrained": True}, "No pretrained weights"),
    ],
)
def test_an_unfit_encoder_is_refused(changes, cause, tmp_path):
    with pytest.raises(InferenceError, match=cause):
        build_objective(replace(RECIPES["dino"], **changes), tmp_path)
