import numpy as np
import pytest
import timm
import torch

from inference.encoder_id import EncoderId
from inference.encoders.torch_encoder import TorchEncoder
from inference.errors import ModelError

PICTURES = np.random.default_rng(0).integers(0, 256, (5, 224, 224, 3), np.uint8)


def encoder_with_room_for(most):
    torch.manual_seed(0)
    backbone = timm.create_model("test_resnet", num_classes=0).eval()

    def check_room(_, inputs):
        if len(inputs[0]) > most:
            raise torch.OutOfMemoryError

    backbone.register_forward_pre_hook(check_room)
    return TorchEncoder(EncoderId("test", "", 1), backbone, torch.device("cpu"), torch.float32)


def test_smaller_batches_follow_and_give_the_same_embeddings():
    np.testing.assert_allclose(
        encoder_with_room_for(1).embed(PICTURES),
        encoder_with_room_for(9).embed(PICTURES),
        atol=1e-5,
    )


def test_no_room_for_one_picture_is_explained():
    with pytest.raises(ModelError, match="no memory left"):
        encoder_with_room_for(0).embed(PICTURES)
