"""The default encoder: in PyTorch on a GPU, and in OpenVINO on a processor."""

from pathlib import Path

from inference.encoder_id import EncoderId
from inference.encoders.protocols import Encoder, PatchEncoder
from inference.encoders.weights import fetch_weights
from inference.machine import has_gpu_driver, wants_float32


def load_default(identity: EncoderId, weights_dir: Path | None, device: str | None) -> Encoder:
    # Before the imports, so that missing weights are reported at once.
    weights = fetch_weights(weights_dir)
    if _on_processor(device):
        from inference.encoders.processor_encoder import ProcessorEncoder

        return ProcessorEncoder(identity, weights, exact=wants_float32())

    from inference.encoders.backbones import load_dinov2
    from inference.encoders.class_token import ClassToken
    from inference.encoders.devices import choose_device, choose_precision
    from inference.encoders.torch_encoder import TorchEncoder

    gpu = choose_device(device)
    backbone = ClassToken(load_dinov2(identity.name, weights))
    return TorchEncoder(identity, backbone, gpu, choose_precision(gpu))


def load_default_patches(
    identity: EncoderId, weights_dir: Path | None, device: str | None
) -> PatchEncoder:
    weights = fetch_weights(weights_dir)
    if _on_processor(device):
        from inference.encoders.processor_encoder import ProcessorPatchEncoder

        return ProcessorPatchEncoder(identity, weights, exact=wants_float32())

    from inference.encoders.devices import choose_device
    from inference.encoders.patch_tokens import Dinov2PatchTokens
    from inference.encoders.torch_patch_encoder import TorchPatchEncoder

    return TorchPatchEncoder(
        identity, Dinov2PatchTokens(identity.name, weights), choose_device(device)
    )


def _on_processor(device: str | None) -> bool:
    if device == "cpu" or (device is None and not has_gpu_driver()):
        return True
    from inference.encoders.devices import choose_device

    return choose_device(device).type == "cpu"
