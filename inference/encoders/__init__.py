"""Pictures to embeddings. Torch and timm are imported only when an encoder is loaded."""

from inference.encoders.loading import DEFAULT_ENCODER, load_encoder
from inference.encoders.protocols import Encoder
from inference.encoders.weights import fetch_weights

__all__ = ["DEFAULT_ENCODER", "Encoder", "fetch_weights", "load_encoder"]
