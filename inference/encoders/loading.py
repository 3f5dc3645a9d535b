"""Loading an encoder by name, for embeddings or for patch features, and checking its weights.

The default encoder runs in OpenVINO on a CPU. On a GPU it runs in PyTorch, as every other encoder
does anywhere. Each runtime takes seconds to import, so it is imported only once it is chosen, and
after the weights have been checked.
"""

from pathlib import Path

from inference.encoder_id import PREPROCESSING, EncoderId
from inference.encoders.folder import WEIGHTS_FILE, file_sha256, names_a_folder, read_encoder_folder
from inference.encoders.protocols import PICTURE_SIZE, Encoder, PatchEncoder
from inference.errors import ModelError
from inference.machine import has_gpu_driver, wants_float32

DEFAULT_ENCODER = "vit_small_patch14_dinov2"
_WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_DEFAULT_ID = EncoderId(DEFAULT_ENCODER, _WEIGHTS_SHA256, PREPROCESSING)
_REPOSITORY = "facebook/dinov2-small"
_REMEDY = (
    f"Put {WEIGHTS_FILE} from https://huggingface.co/{_REPOSITORY} in a folder "
    "and set COLONOQ_WEIGHTS_DIR to that folder."
)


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
    folder = read_encoder_folder(Path(name)) if names_a_folder(name) else None
    weights = fetch_weights(weights_dir) if name == DEFAULT_ENCODER and not folder else None
    if weights and _on_cpu(device):
        from inference.encoders.cpu_encoder import CpuEncoder

        return CpuEncoder(_DEFAULT_ID, weights, exact=wants_float32())

    from inference.encoders import torch_backbones as backbones
    from inference.encoders.devices import choose_device, choose_precision
    from inference.encoders.torch_encoder import TorchEncoder

    chosen = choose_device(device)
    if folder:
        backbone, identity = backbones.load_trained(folder), folder.id
    elif weights:
        backbone = backbones.ClassToken(backbones.load_dinov2(DEFAULT_ENCODER, weights))
        identity = _DEFAULT_ID
    else:
        backbone = backbones.load_pretrained(str(name), weights_dir)
        identity = EncoderId(str(name), backbones.weights_digest(backbone), PREPROCESSING)
    size = folder.picture_size if folder else PICTURE_SIZE
    return TorchEncoder(identity, backbone, chosen, choose_precision(chosen), size)


def load_patch_encoder(
    name: str | Path = DEFAULT_ENCODER,
    *,
    weights_dir: Path | None = None,
    device: str | None = None,
) -> PatchEncoder:
    """Any vision transformer of timm's, or a folder with one, found as `load_encoder` finds it."""
    weights = fetch_weights(weights_dir) if name == DEFAULT_ENCODER else None
    if weights and _on_cpu(device):
        from inference.encoders.cpu_encoder import CpuPatchEncoder

        return CpuPatchEncoder(_DEFAULT_ID, weights, exact=wants_float32())

    from inference.encoders import torch_backbones as backbones
    from inference.encoders.devices import choose_device
    from inference.encoders.torch_encoder import TorchPatchEncoder

    chosen = choose_device(device)
    if weights:
        tokens = backbones.Dinov2PatchTokens(DEFAULT_ENCODER, weights)
        return TorchPatchEncoder(_DEFAULT_ID, tokens, chosen)
    if names_a_folder(name):
        folder = read_encoder_folder(Path(name))
        vit, identity = backbones.load_trained(folder, patches=True), folder.id
    else:
        vit = backbones.load_pretrained(str(name), weights_dir, any_size=True)
        identity = EncoderId(str(name), backbones.weights_digest(vit), PREPROCESSING)
    return TorchPatchEncoder(identity, backbones.TimmPatchTokens(vit), chosen)


def fetch_weights(folder: Path | None = None) -> Path:
    """The default encoder's verified weights: from `folder`, else from Hugging Face."""
    path = folder / WEIGHTS_FILE if folder is not None else _cached() or _download()
    try:
        digest = file_sha256(path)
    except OSError as error:
        raise ModelError(f"The encoder's weights cannot be read at {path}. {_REMEDY}") from error
    if digest != _WEIGHTS_SHA256:
        raise ModelError(f"{path} is damaged or is not the encoder's weights file. {_REMEDY}")
    return path


def _cached() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(_REPOSITORY, WEIGHTS_FILE)
    return Path(found) if isinstance(found, str) else None


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_REPOSITORY, WEIGHTS_FILE))
    except Exception as error:  # The hub's errors share no base, and vary with its HTTP client.
        raise ModelError(f"The encoder's weights could not be downloaded. {_REMEDY}") from error


def _on_cpu(device: str | None) -> bool:
    if device == "cpu" or (device is None and not has_gpu_driver()):
        return True
    from inference.encoders.devices import choose_device

    return choose_device(device).type == "cpu"
