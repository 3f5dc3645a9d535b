"""Where an encoder runs, and in what precision.

PyTorch calls a GPU available even if it has no code for it, and then fails at the first sum.
So this is the only module that asks it.
"""

import logging
import re
import warnings
from dataclasses import dataclass

import torch

from inference.errors import ModelError
from inference.machine import cpu_has, driver_cuda_version, has_gpu_driver, wants_float32

logger = logging.getLogger(__name__)

# x86, x86 with AMX, and Arm. Without one of them bfloat16 is emulated, and slower than float32.
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}
# Such as sm_86 for a binary, and compute_120 for PTX, which the driver compiles.
_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")
# Before this CUDA, the GPUs of Jetson boards shared no binaries with others.
_JETSONS, _JETSONS_UNITED_IN = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}, (13, 2)

_Version = tuple[int, int]


@dataclass(frozen=True)
class Obstacle:
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


@dataclass(frozen=True)
class Gpus:
    usable: dict[int, str]  # names, by CUDA's index
    obstacles: dict[int | None, Obstacle]  # by index; that of None stands in the way of all


def choose_device(name: str | None) -> torch.device:
    """With no name, a GPU that works, or else the CPU. A GPU that is asked for must work."""
    try:
        asked = None if name is None else torch.device(name)
    except RuntimeError as error:
        raise ModelError(f"There is no device called {name!r}. Use cpu or cuda.") from error
    if asked and asked.type == "cpu":
        return asked
    if asked and asked.type != "cuda":
        raise ModelError(f"The encoder does not run on {name!r}. Use cpu or cuda.")
    gpus, index = find_gpus(), asked.index if asked else None
    if index in gpus.usable:
        return torch.device("cuda", index)
    if index is None and gpus.usable:
        # Without an index it is the caller's current GPU, which will do if every one works.
        return torch.device("cuda", min(gpus.usable)) if gpus.obstacles else torch.device("cuda")
    causes = [each for at, each in gpus.obstacles.items() if index is None or at in (index, None)]
    if asked and causes:
        raise ModelError(f"The GPU {name!r} cannot be used. {causes[0]}")
    if asked:
        raise ModelError(f"This machine has no GPU {name!r}. Use cpu, or check the GPU's driver.")
    for cause in causes:
        logger.warning("The CPU is used. %s", cause)
    return torch.device("cpu")


def choose_precision(device: torch.device) -> torch.dtype:
    if wants_float32():
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    native = torch.backends.mkldnn.is_available() and cpu_has(*_BFLOAT16_FLAGS)
    return torch.bfloat16 if native else torch.float32


def device_of_process(local_rank: int) -> torch.device:
    """For one of a machine's processes, each of which needs a GPU of its own, if any works."""
    usable = list(find_gpus().usable)
    if not usable:
        return choose_device(None)
    if local_rank >= len(usable):
        raise ModelError(
            f"There are more processes than GPUs that can be used ({len(usable)}). "
            "Lower --nproc-per-node. `colonoq doctor` lists the GPUs."
        )
    return torch.device("cuda", usable[local_rank])


def find_gpus() -> Gpus:
    """Runs nothing on them, so a GPU that is busy or full for the moment is not given up."""
    gpus = Gpus({}, {})
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own fill a screen.
        if not torch.cuda.is_available():
            return Gpus({}, {None: _driver_obstacle()}) if has_gpu_driver() else gpus
        for index in range(torch.cuda.device_count()):
            try:
                name = torch.cuda.get_device_name(index)
                capability = torch.cuda.get_device_capability(index)
            except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                gpus.obstacles[index] = Obstacle(
                    f"GPU {index} does not answer: {cause}.", "Check it with nvidia-smi."
                )
                continue
            if obstacle := _code_obstacle(f"GPU {index} ({name})", capability):
                gpus.obstacles[index] = obstacle
            else:
                gpus.usable[index] = name
    return gpus


def _driver_obstacle() -> Obstacle:
    if not (torch.version.cuda or torch.version.hip):
        return Obstacle("This PyTorch is built without GPU support.", "Install a CUDA build of it.")
    # Binaries run on every driver of their CUDA's major version.
    return _old_driver((_built_with()[0], 0)) or Obstacle(
        "There is a GPU driver, but PyTorch finds no GPU through it.",
        "Check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists one.",
    )


def _code_obstacle(gpu: str, capability: _Version) -> Obstacle | None:
    architectures = torch.cuda.get_arch_list()
    codes = [code for each in architectures if (code := _ARCHITECTURE.fullmatch(each))]
    fitting = {code[1] for code in codes if _runs_on(capability, code)}
    if "sm" in fitting or not codes:  # AMD's have other names and rules.
        return None
    if fitting:  # A driver compiles no PTX that is newer than itself.
        return _old_driver(_built_with())
    major, minor = capability
    return Obstacle(
        f"{gpu} has compute capability {major}.{minor} (sm_{major}{minor}), and PyTorch "
        f"{torch.__version__} supports only {', '.join(architectures)}.",
        "Install a build of PyTorch that supports this GPU.",
    )


def _runs_on(capability: _Version, code: re.Match[str]) -> bool:
    """CUDA's rules: a binary runs up to the end of its major version, and PTX on all later GPUs.

    The suffix `a` ties either to one capability, and `f` to its major version.
    """
    is_binary, made_for, suffix = code[1] == "sm", (int(code[2]), int(code[3])), code[4]
    jetson = _built_with() < _JETSONS_UNITED_IN and _JETSONS & {capability, made_for}
    if suffix == "a" or (is_binary and jetson):
        return capability == made_for
    if is_binary or suffix == "f":
        return capability >= made_for and capability[0] == made_for[0]
    return capability >= made_for


def _old_driver(needed: _Version) -> Obstacle | None:
    offered = driver_cuda_version()
    if offered is None or offered >= needed:
        return None
    return Obstacle(
        f"The NVIDIA driver supports CUDA {offered[0]}.{offered[1]}, and PyTorch "
        f"{torch.__version__} needs {needed[0]}.{needed[1]}.",
        "Update the driver, or install a build of PyTorch for that older CUDA.",
    )


def _built_with() -> _Version:
    major, minor, *_ = (torch.version.cuda or "0.0").split(".")
    return int(major), int(minor)
