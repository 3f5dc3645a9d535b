"""Finding the default encoder's weights, and making sure that they are the right ones.

Getting an encoder by name.

Getting an encoder that gives a feature for every patch of a picture.

The default encoder: in PyTorch on a GPU, and in OpenVINO on a processor.
"""

import hashlib
from pathlib import Path

from inference.encoder_id import PREPROCESSING, EncoderId
from inference.encoders.folder import names_a_folder, read_encoder_folder
from inference.encoders.protocols import Encoder, PatchEncoder
from inference.errors import ModelError
from inference.machine import has_gpu_driver, wants_float32

__all__ = ["PatchEncoder", "load_patch_encoder"]


WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

_REPOSITORY = "facebook/dinov2-small"
_FILE = "model.safetensors"
_REMEDY = (
    f"Put {_FILE} from https://huggingface.co/{_REPOSITORY} in a folder "
    "and set COLONOQ_WEIGHTS_DIR to that folder."
)

DEFAULT_ENCODER = "vit_small_patch14_dinov2"


def fetch_weights(folder: Path | None = None) -> Path:
    """The verified weights file: from `folder`, else from Hugging Face's cache or its hub."""
    path = folder / _FILE if folder is not None else _cached() or _download()
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"The encoder's weights cannot be read at {path}. {_REMEDY}") from error
    if digest != WEIGHTS_SHA256:
        raise ModelError(f"{path} is damaged or is not the encoder's weights file. {_REMEDY}")
    return path


def _cached() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(_REPOSITORY, _FILE)
    return Path(found) if isinstance(found, str) else None


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_REPOSITORY, _FILE))
    except Exception as error:  # The hub's errors share no base, and vary with its HTTP client.
        raise ModelError(f"The encoder's weights could not be downloaded. {_REMEDY}") from error


def load_encoder(
    name: str | Path = DEFAULT_ENCODER,
    *,
    weights_dir: Path | None = None,
    device: str | None = None,
) -> Encoder:
    """A timm model with its pretrained weights, on a GPU if one works and no `device` is named.

    `weights_dir` holds the model's model.safetensors; without it, that comes from Hugging Face.
    `name` may instead be the path of an encoder folder, which holds its own weights.
    """
    from inference.encoders.folder import names_a_folder

    if names_a_folder(name):
        return _load_folder(Path(name), device)
    name = str(name)
    if name == DEFAULT_ENCODER:
        return load_default(EncoderId(name, WEIGHTS_SHA256, PREPROCESSING), weights_dir, device)

    from inference.encoders.devices import choose_device, choose_precision
    from inference.encoders.torch_backbones import load_pretrained, weights_digest
    from inference.encoders.torch_encoder import TorchEncoder

    chosen = choose_device(device)
    backbone = load_pretrained(name, weights_dir)
    identity = EncoderId(name, weights_digest(backbone), PREPROCESSING)
    return TorchEncoder(identity, backbone, chosen, choose_precision(chosen))


def _load_folder(path: Path, device: str | None) -> Encoder:
    from inference.encoders.folder import read_encoder_folder

    # Before the other imports, so that a damaged folder is reported at once.
    folder = read_encoder_folder(path)

    from inference.encoders.devices import choose_device, choose_precision
    from inference.encoders.torch_backbones import load_trained
    from inference.encoders.torch_encoder import TorchEncoder

    chosen = choose_device(device)
    encoder = TorchEncoder(folder.id, load_trained(folder), chosen, choose_precision(chosen))
    encoder.size = folder.picture_size
    return encoder


def load_patch_encoder(
    name: str | Path = DEFAULT_ENCODER,
    *,
    weights_dir: Path | None = None,
    device: str | None = None,
) -> PatchEncoder:
    """Any vision transformer of timm's, or a folder with one, found as `load_encoder` finds it."""
    if name == DEFAULT_ENCODER:
        identity = EncoderId(DEFAULT_ENCODER, WEIGHTS_SHA256, PREPROCESSING)
        return load_default_patches(identity, weights_dir, device)

    from inference.encoders.devices import choose_device
    from inference.encoders.torch_backbones import (
        TimmPatchTokens,
        load_pretrained,
        load_trained,
        weights_digest,
    )
    from inference.encoders.torch_encoder import TorchPatchEncoder

    chosen = choose_device(device)
    if names_a_folder(name):
        folder = read_encoder_folder(Path(name))
        vit, identity = load_trained(folder, patches=True), folder.id
    else:
        vit = load_pretrained(str(name), weights_dir, any_size=True)
        identity = EncoderId(str(name), weights_digest(vit), PREPROCESSING)
    return TorchPatchEncoder(identity, TimmPatchTokens(vit), chosen)


def load_default(identity: EncoderId, weights_dir: Path | None, device: str | None) -> Encoder:
    # Before the imports, so that missing weights are reported at once.
    weights = fetch_weights(weights_dir)
    if _on_cpu(device):
        from inference.encoders.cpu_encoder import CpuEncoder

        return CpuEncoder(identity, weights, exact=wants_float32())

    from inference.encoders.devices import choose_device, choose_precision
    from inference.encoders.torch_backbones import ClassToken, load_dinov2
    from inference.encoders.torch_encoder import TorchEncoder

    gpu = choose_device(device)
    backbone = ClassToken(load_dinov2(identity.name, weights))
    return TorchEncoder(identity, backbone, gpu, choose_precision(gpu))


def load_default_patches(
    identity: EncoderId, weights_dir: Path | None, device: str | None
) -> PatchEncoder:
    weights = fetch_weights(weights_dir)
    if _on_cpu(device):
        from inference.encoders.cpu_encoder import CpuPatchEncoder

        return CpuPatchEncoder(identity, weights, exact=wants_float32())

    from inference.encoders.devices import choose_device
    from inference.encoders.torch_backbones import Dinov2PatchTokens
    from inference.encoders.torch_encoder import TorchPatchEncoder

    return TorchPatchEncoder(
        identity, Dinov2PatchTokens(identity.name, weights), choose_device(device)
    )


def _on_cpu(device: str | None) -> bool:
    if device == "cpu" or (device is None and not has_gpu_driver()):
        return True
    from inference.encoders.devices import choose_device

    return choose_device(device).type == "cpu"
