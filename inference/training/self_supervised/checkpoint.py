"""All that a run needs to go on, in one safetensors file. Random numbers follow from the step."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from inference.atomic import written_by_rename
from inference.errors import ModelError, RefusedInputError

_FORMAT_VERSION = 1
_NETWORKS, _OPTIMISER = "networks.", "optimiser."
_UNREADABLE = (OSError, SafetensorError, KeyError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Checkpoint:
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
            "format_version": _FORMAT_VERSION,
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
        if header["format_version"] > _FORMAT_VERSION:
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
