"""The training loop of both methods, with its progress, interruptions and checkpoint.

The checkpoint is one safetensors file. It holds no random state: that follows from the step.
"""

import hashlib
import json
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from inference.clock import format_clock
from inference.encoders.devices import choose_precision
from inference.errors import ModelError, RefusedInputError
from inference.storage import written_by_rename
from inference.training.self_supervised.feeding import Frames, load_views, seed_of
from inference.training.self_supervised.objectives import Objective
from inference.training.self_supervised.processes import Process, WholeBatchNorm, gathered, total
from inference.training.self_supervised.recipes import Recipe

REPORT_EVERY_S = 15
COLLAPSE = (
    "The training has collapsed: it gives every frame nearly the same embedding. "
    "Check that the frames differ, or start again with a lower --learning-rate."
)

_SAVE_EVERY_S = 300
_DAY_S = 86_400
_COLLAPSED_BELOW, _COLLAPSED_STEPS = 1e-3, 10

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
        self._checkpoint = _Checkpoint(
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


def supervise(
    training: Training, steps: int, say: Callable[[str], None], warn: Callable[[str], None]
) -> bool:
    """Train until `steps` are done. False if SIGINT or SIGTERM came first; all is then saved."""
    reported_at = saved_at = time.monotonic()
    recent: list[Step] = []
    first, flat_steps = training.steps_done + 1, 0
    with _catching_signals() as interrupted:
        while training.steps_done < steps:
            step, now = training.step(), time.monotonic()
            recent.append(step)
            flat_steps = flat_steps + 1 if step.spread < _COLLAPSED_BELOW else 0
            if flat_steps == min(_COLLAPSED_STEPS, steps):
                warn(COLLAPSE)
            if step.done in (first, steps) or now - reported_at >= REPORT_EVERY_S:
                say(_progress(recent, steps, now - reported_at))
                recent, reported_at = [], now
            stopping = training.any_process(interrupted.is_set()) and step.done < steps
            if stopping or now - saved_at >= _SAVE_EVERY_S:
                training.save()
                saved_at = time.monotonic()
            if stopping:
                return False
    return True


def _progress(recent: list[Step], steps: int, taken_s: float) -> str:
    done = recent[-1].done
    loss, spread = fmean(step.loss for step in recent), fmean(step.spread for step in recent)
    left_s = (steps - done) * taken_s / len(recent)
    left = f"{left_s / _DAY_S:.1f} days" if left_s >= 2 * _DAY_S else format_clock(left_s)
    return f"Step {done:,} of {steps:,}: loss {loss:.3f}, spread {max(spread, 0):.3f}, {left} left"


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    caught = threading.Event()
    earlier = {
        number: signal.signal(number, lambda *_: caught.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield caught
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


_CHECKPOINT_VERSION = 1
_NETWORKS, _OPTIMISER = "networks.", "optimiser."
_UNREADABLE = (OSError, SafetensorError, KeyError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class _Checkpoint:
    path: Path
    settings: dict[str, Any]  # only a run with the same ones may go on from it
    networks: torch.nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, steps_done: int) -> None:
        tensors = {_NETWORKS + key: value for key, value in self.networks.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{_OPTIMISER}{number}.{key}": value for key, value in state.items()}
        header = {
            "format_version": _CHECKPOINT_VERSION,
            "settings": self.settings,
            "steps_done": steps_done,
            "scaler": self.scaler.state_dict(),
        }
        plain = {key: value.cpu().contiguous() for key, value in tensors.items()}
        with written_by_rename(self.path) as scratch:
            save_file(plain, scratch, {"colonoq": json.dumps(header)})

    def restore(self) -> int:
        """The number of steps done: 0 if there is no checkpoint."""
        if not self.path.exists():
            return 0
        try:
            with safe_open(self.path, framework="pt") as stored:
                header = json.loads(stored.metadata()["colonoq"])
                self._check(header)
                # Cloned, or they would stay mapped to a file that the next checkpoint replaces.
                tensors = {key: stored.get_tensor(key).clone() for key in stored.keys()}  # noqa: SIM118
            self._load(tensors)
            if header["scaler"]:
                self.scaler.load_state_dict(header["scaler"])
            return int(header["steps_done"])
        except _UNREADABLE as error:
            raise ModelError(f"{self.path} is damaged. Delete it to start again.") from error

    def _check(self, header: dict[str, Any]) -> None:
        if header["format_version"] > _CHECKPOINT_VERSION:
            raise ModelError(f"{self.path} comes from a newer ColonoQ. Upgrade to go on from it.")
        for key, value in self.settings.items():
            if (earlier := header["settings"].get(key)) != value:
                raise RefusedInputError(
                    f"The unfinished run differs in its {key.replace('_', ' ')} ({earlier}, not "
                    f"{value}). Repeat its command, or delete {self.path} to start again."
                )

    def _load(self, tensors: dict[str, torch.Tensor]) -> None:
        networks = {}
        state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            if key.startswith(_NETWORKS):
                networks[key.removeprefix(_NETWORKS)] = value
            else:
                number, name = key.removeprefix(_OPTIMISER).split(".")
                state[int(number)][name] = value
        self.networks.load_state_dict(networks)
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": dict(state)})
