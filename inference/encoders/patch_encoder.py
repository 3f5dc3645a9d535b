"""Getting an encoder that gives a feature for every patch of a picture."""

from pathlib import Path

from inference.encoder_id import PREPROCESSING, EncoderId
from inference.encoders.default import load_default_patches
from inference.encoders.folder import names_a_folder, read_encoder_folder
from inference.encoders.loading import DEFAULT_ENCODER
from inference.encoders.protocols import PatchEncoder
from inference.encoders.weights import WEIGHTS_SHA256

__all__ = ["PatchEncoder", "load_patch_encoder"]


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

    from inference.encoders.backbones import load_pretrained, load_trained, weights_digest
    from inference.encoders.devices import choose_device
    from inference.encoders.patch_tokens import TimmPatchTokens
    from inference.encoders.torch_patch_encoder import TorchPatchEncoder

    chosen = choose_device(device)
    if names_a_folder(name):
        folder = read_encoder_folder(Path(name))
        vit, identity = load_trained(folder, patches=True), folder.id
    else:
        vit = load_pretrained(str(name), weights_dir, any_size=True)
        identity = EncoderId(str(name), weights_digest(vit), PREPROCESSING)
    return TorchPatchEncoder(identity, TimmPatchTokens(vit), chosen)
