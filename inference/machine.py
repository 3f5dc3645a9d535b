"""What this machine offers, and the two settings that limit its use. Imports no torch.

COLONOQ_PRECISION and COLONOQ_HARDWARE_DECODING are read here and nowhere else.
"""

import ctypes
import os
from functools import cache
from pathlib import Path

from joblib import cpu_count

from inference.errors import ModelError

_CPU_INFO = Path("/proc/cpuinfo")
_NVIDIA_DRIVER = "libcuda.so.1"
_AMD_GPU_DRIVER = Path("/dev/kfd")


def wants_float32() -> bool:
    precision = os.environ.get("COLONOQ_PRECISION", "").strip().lower()
    if precision not in ("", "auto", "float32"):
        raise ModelError("COLONOQ_PRECISION must be auto or float32.")
    return precision == "float32"


def allows_hardware_decoding() -> bool:
    return os.environ.get("COLONOQ_HARDWARE_DECODING", "").lower() not in ("0", "off", "false")


def cores() -> int:
    """As many as a container or OMP_NUM_THREADS leaves to this process."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    present: int = cpu_count()
    return min(int(allowed) or present, present) if allowed.isdecimal() else present


def cpu_has(*flags: str) -> bool:
    """Whether /proc/cpuinfo lists any of these flags. Always false outside Linux."""
    try:
        words = _CPU_INFO.read_text(encoding="utf-8", errors="replace").split()
    except OSError:
        return False
    return not set(flags).isdisjoint(words)


@cache
def has_gpu_driver() -> bool:
    """Without one there is no need to ask PyTorch, which takes seconds to load."""
    try:
        ctypes.CDLL(_NVIDIA_DRIVER)
    except OSError:
        return _AMD_GPU_DRIVER.exists()
    return True


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver supports, if there is one."""
    version = ctypes.c_int()
    try:
        failed = ctypes.CDLL(_NVIDIA_DRIVER).cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if failed else (version.value // 1000, version.value % 1000 // 10)
