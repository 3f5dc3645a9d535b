"""Several processes under torchrun, computing what one would with the whole batch, if it fits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from inference.encoders.devices import device_of_process
from inference.errors import RefusedInputError
from inference.training.self_supervised.recipes import Recipe

# The others wait this long for one that is loading its weights or writing a checkpoint.
_PATIENCE = timedelta(hours=1)


@dataclass(frozen=True)
class Process:
    rank: int
    count: int
    on_this_machine: int
    device: torch.device

    @property
    def leads(self) -> bool:
        return self.rank == 0


def this_process() -> Process:
    """As torchrun describes it; without torchrun, the only one."""
    return Process(
        rank=int(os.environ.get("RANK", 0)),
        count=int(os.environ.get("WORLD_SIZE", 1)),
        on_this_machine=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        device=device_of_process(int(os.environ.get("LOCAL_RANK", 0))),
    )


@contextmanager
def joined(process: Process) -> Iterator[None]:
    on_gpu = process.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(process.device)
    if process.count == 1:
        yield
        return
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=_PATIENCE)
    yield
    # Not after an error, when it could wait for the others for ever. torchrun ends them then.
    distributed.destroy_process_group()


def total(tensor: Tensor) -> Tensor:
    """The sum over all processes. Gradients flow back to each."""
    summed: Tensor = _Total.apply(tensor) if distributed.is_initialized() else tensor
    return summed


def gathered(rows: Tensor) -> tuple[Tensor, int]:
    """(n, ...) rows of each process as (processes * n, ...), and where this one's begin."""
    if not distributed.is_initialized():
        return rows, 0
    rank, count = distributed.get_rank(), distributed.get_world_size()
    blocks = [rows if at == rank else torch.zeros_like(rows) for at in range(count)]
    return total(torch.cat(blocks)), rank * len(rows)


def whole_batch_mean(rows: Tensor) -> Tensor:
    """Of (n, d) rows in each process, (d,)."""
    count = distributed.get_world_size() if distributed.is_initialized() else 1
    return total(rows.mean(0)) / count


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(_context: Any, gradient: Tensor) -> Tensor:
        return total(gradient)


class WholeBatchNorm(TorchFunctionMode):
    """Within it, batch norms use all processes' frames. Torch's SyncBatchNorm needs GPUs."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (_batch_norm if func is functional.batch_norm else func)(*args, **(kwargs or {}))


def _batch_norm(
    values: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    if not training:
        return functional.batch_norm(values, running_mean, running_var, weight, bias, eps=eps)
    channels_last = values.movedim(1, -1)
    rows = channels_last.flatten(0, -2).to(running_mean.dtype)
    mean = whole_batch_mean(rows)
    centred = rows - mean
    variance = whole_batch_mean(centred.square())
    count = len(rows) * distributed.get_world_size()
    running_mean.lerp_(mean.detach(), momentum)
    running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    normed = centred * (variance + eps).rsqrt()
    if weight is not None and bias is not None:
        normed = normed * weight + bias
    return normed.to(values.dtype).reshape(channels_last.shape).movedim(-1, 1)


@contextmanager
def within_memory(backbone: Any, recipe: Recipe, process: Process) -> Iterator[None]:
    """Refuses a batch that cannot fit. A GPU says so itself; on a CPU the machine would hang."""
    if process.device.type == "cpu" and recipe.steps:
        frames = recipe.batch_size // process.count * process.on_this_machine
        # A lower bound: each frame has at least two views, kept in at least half precision.
        needed = frames * _kept_for_gradients(backbone, recipe.picture_size)
        if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise RefusedInputError(
                f"No GPU is in use, and the batch needs over {needed / 1e9:.0f} GB, which is more "
                "memory than this machine has. Lower --batch-size."
            )
    try:
        yield
    except torch.OutOfMemoryError:
        raise RefusedInputError(
            "The batch does not fit the GPU's memory. Lower --batch-size, or use more GPUs."
        ) from None


def _kept_for_gradients(backbone: Any, size: int) -> int:
    """In bytes, for one picture in float32."""
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
        backbone.eval()(torch.zeros(1, 3, size, size, requires_grad=True))
    for weight in backbone.state_dict().values():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())
