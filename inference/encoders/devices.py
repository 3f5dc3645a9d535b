"""Where an encoder runs, and in what precision."""

import torch

from inference.errors import ModelError
from inference.machine import processor_has, wants_float32

# x86, x86 with AMX, and Arm. Without one of them bfloat16 is emulated, and slower than float32.
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ModelError(f"There is no device called {name!r}. Use cpu or cuda.") from error
    if device.type not in ("cpu", "cuda"):
        raise ModelError(f"The encoder does not run on {name!r}. Use cpu or cuda.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"This machine has no GPU {name!r}. Use cpu, or check the GPU's driver.")
    return device


def choose_precision(device: torch.device) -> torch.dtype:
    if wants_float32():
        return torch.float32
    if device.type == "cuda":
        return torch.float16
    native = torch.backends.mkldnn.is_available() and processor_has(*_BFLOAT16_FLAGS)
    return torch.bfloat16 if native else torch.float32
