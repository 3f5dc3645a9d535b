"""PyTorch is made to report GPUs that are not here. This tests the choice, and runs on no GPU."""

import numpy as np
import pytest
import torch

from colonoq_web.cli.doctor import _gpus as doctors_findings
from colonoq_web.private_logs import PrivateFormatter
from inference.encoders import devices, loading
from inference.encoders.devices import choose_device, find_gpus
from inference.encoders.loading import load_encoder, load_patch_encoder
from inference.errors import ModelError
from inference.training.self_supervised.processes import this_process

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
PASCAL, AMPERE = (6, 1), (8, 6)


@pytest.fixture
def machine(monkeypatch):
    def make(*gpus, built_for=CUDA_13, cuda="13.0", driver=(13, 0), available=True):
        answers = {
            "is_available": lambda: available,
            "device_count": lambda: len(gpus),
            "get_device_name": lambda index: f"Card {index}",
            "get_device_capability": lambda index: gpus[index],
            "get_arch_list": built_for.split,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(devices, "driver_cuda_version", lambda: driver)
        for module in (devices, loading):
            monkeypatch.setattr(module, "has_gpu_driver", lambda: True)

    return make


@pytest.mark.parametrize(
    ("built_for", "works", "fails"),
    [
        (CUDA_13, [75, 86, 89, 90, 103, 121], [37, 61, 70, 87, 110, 130]),
        ("sm_86", [86, 89], [80, 90]),
        ("sm_75 compute_90", [75, 90, 120, 130], [70, 80]),
        ("sm_100a compute_100a", [100], [103, 120]),
        ("sm_100f compute_100f", [100, 103], [120]),
        ("gfx90a gfx1100", [90, 110], []),
    ],
)
def test_a_gpu_is_used_if_the_build_has_code_for_it(machine, built_for, works, fails):
    for number in works + fails:
        machine(divmod(number, 10), built_for=built_for)
        assert choose_device(None) == torch.device("cuda" if number in works else "cpu"), number


@pytest.mark.skipif(not torch.version.cuda, reason="Needs a CUDA build of PyTorch, but no GPU.")
def test_it_agrees_with_pytorch_about_the_installed_binaries(machine):
    binaries = [each for each in torch._C._cuda_getArchFlags().split() if each.startswith("sm_")]
    codes = [torch.cuda._extract_arch_version(each) for each in binaries]
    for number in torch.cuda.DEVICE_REQUIREMENT:
        machine(divmod(number, 10), built_for=" ".join(binaries), cuda=torch.version.cuda)
        expected = any(torch.cuda._code_compatible_with_device(number, code) for code in codes)
        assert bool(find_gpus().usable) == expected, number


@pytest.mark.slow
def test_on_too_old_a_gpu_the_cpu_does_the_work_and_the_doctor_says_why(machine, caplog):
    machine(PASCAL)
    pictures = np.full((1, 224, 224, 3), 128, np.uint8)
    assert np.linalg.norm(load_encoder().embed(pictures)) == pytest.approx(1, abs=1e-3)
    assert np.isfinite(load_patch_encoder().patches(pictures)).all()
    assert this_process().device.type == "cpu"
    assert "compute capability 6.1" in PrivateFormatter().format(caplog.records[0])
    [finding] = doctors_findings()
    assert (finding.level, "Install a build" in finding.remedy) == ("warning", True)
    assert all(each in finding.text for each in ("Card 0", "6.1", "sm_75", "uses the CPU"))
    with pytest.raises(ModelError, match=r"compute capability 6\.1"):
        load_encoder(device="cuda")


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ({"driver": (12, 4), "available": False}, r"supports CUDA 12\.4.* needs 13\.0"),
        ({"built_for": "compute_80", "cuda": "13.2"}, r"supports CUDA 13\.0.* needs 13\.2"),
        ({"cuda": None, "available": False}, "without GPU support"),
        ({"available": False}, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_driver_that_will_not_do_is_named(machine, setup, cause):
    machine(AMPERE, **setup)
    assert choose_device(None).type == "cpu"
    assert [each.level for each in doctors_findings()] == ["warning"]
    for name in ("cuda", "cuda:0"):
        with pytest.raises(ModelError, match=cause):
            choose_device(name)


def test_binaries_run_on_an_earlier_driver_of_their_major_version(machine):
    machine(AMPERE, cuda="13.2", driver=(13, 0))
    assert choose_device(None).type == "cuda"


def test_a_gpu_that_does_not_answer_is_passed_over(machine, monkeypatch):
    def fail(_):
        raise RuntimeError("CUDA error: unknown error\nand advice")

    machine(AMPERE)
    monkeypatch.setattr(torch.cuda, "get_device_name", fail)
    assert choose_device(None).type == "cpu"
    assert "does not answer: CUDA error: unknown error. So" in next(doctors_findings()).text


def test_of_several_gpus_only_those_that_work_are_given_out(machine, monkeypatch):
    machine(PASCAL, AMPERE, AMPERE)
    assert choose_device(None) == choose_device("cuda") == torch.device("cuda:1")
    assert choose_device("cuda:2") == torch.device("cuda:2")
    assert [each.level for each in doctors_findings()] == ["warning", "ok"]
    for name, cause in (("cuda:0", "compute capability"), ("cuda:3", "no GPU")):
        with pytest.raises(ModelError, match=cause):
            choose_device(name)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert this_process().device == torch.device("cuda:2")
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(ModelError, match="--nproc-per-node"):
        this_process()
