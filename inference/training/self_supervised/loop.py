"""The training loop of both methods."""

import hashlib
import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from inference.encoders.devices import choose_precision
from inference.errors import ModelError, RefusedInputError
from inference.training.self_supervised.checkpoint import Checkpoint
from inference.training.self_supervised.feeding import Frames, load_views, seed_of
from inference.training.self_supervised.objective import Objective
from inference.training.self_supervised.processes import Process, WholeBatchNorm, gathered, total
from inference.training.self_supervised.recipes import Recipe

# Keeps the seeds of the networks' chance apart from those of the views.
_NETWORKS_STREAM = 1


class Step(NamedTuple):
    """Over the whole batch."""

    done: int
    loss: float
    spread: float


class Training:
    """A run, taken up from its checkpoint if there is one. Every process makes the same calls."""

    def __init__(
        self,
        objective: Objective,
        recipe: Recipe,
        frames: Frames,
        checkpoint: Path,
        process: Process,
        workers: int = 0,
    ) -> None:
        self._recipe, self._process, device = recipe, process, process.device
        on_gpu, shared = device.type == "cuda", process.count > 1
        self._norms: AbstractContextManager[Any] = nullcontext()
        if shared and on_gpu:
            objective = convert_sync_batchnorm(objective)
        elif shared:
            self._norms = WholeBatchNorm()
        self.objective = objective.to(device).train()
        self._precision = _precision(device) if recipe.mixed_precision else torch.float32
        self._optimiser = objective.optimiser()
        # Only float16's gradients underflow.
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision == torch.float16)
        chosen = hashlib.sha256(frames.cache.digest.encode() + frames.numbers.tobytes())
        settings = {"method": recipe.method, **asdict(recipe), "frames": chosen.hexdigest()[:16]}
        self._checkpoint = Checkpoint(
            checkpoint, settings, objective, self._optimiser, self._scaler
        )
        self.steps_done = self._checkpoint.restore()
        self._check_agreement(json.dumps([settings, self.steps_done]))
        self._networks: nn.Module = objective
        if shared:
            self._networks = DistributedDataParallel(objective, [device] if on_gpu else None)
        self._views = load_views(frames, objective.views, recipe, process, self.steps_done, workers)

    def step(self) -> Step:
        """Afterwards the parameters still hold the step's gradients."""
        device, step = self._process.device, self.steps_done
        views = next(self._views)
        torch.manual_seed(seed_of(self._recipe.seed, step, self._process.rank, _NETWORKS_STREAM))
        self._optimiser.zero_grad()
        reduced = self._precision != torch.float32
        with self._norms, torch.autocast(device.type, self._precision, enabled=reduced):
            loss, spread = self._networks(views)
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimiser)
        loss = total(loss.detach()) / self._process.count
        # The scaler skips a step whose gradients overflow; without it they would ruin the weights.
        if not (loss.isfinite() and (self._scaler.is_enabled() or self._gradient().isfinite())):
            raise ModelError(
                f"The training diverged at step {step + 1}. "
                "Start again with a lower --learning-rate, or with --full-precision."
            )
        self.objective.before_update(self._optimiser, step)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.objective.after_update(step)
        self.steps_done += 1
        return Step(self.steps_done, loss.item(), spread.item())

    def save(self) -> None:
        """All processes hold the same state, so the first one writes it."""
        if self._process.leads:
            self._checkpoint.save(self.steps_done)

    def any_process(self, wants: bool) -> bool:
        return bool(total(torch.tensor(float(wants), device=self._process.device)))

    def _gradient(self) -> Tensor:
        gradients = [each.grad for each in self.objective.parameters() if each.grad is not None]
        return nn.utils.get_total_norm(gradients)

    def _check_agreement(self, state: str) -> None:
        digest = list(hashlib.sha256(state.encode()).digest())
        digests, _ = gathered(torch.tensor([digest], device=self._process.device))
        if (digests != digests[0]).any():
            raise RefusedInputError(
                "The processes differ in their options, frames or checkpoint. "
                "Give every machine the same command, with --out and --cache on a shared volume."
            )


def _precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return choose_precision(device)
