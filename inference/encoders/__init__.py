"""Pictures to embeddings. Torch and timm are imported only when an encoder is loaded."""
