"""The identity of an encoder, so that embeddings of different ones are never mixed."""

import hashlib
import json
from dataclasses import astuple, dataclass

# Rises whenever the way from a video frame to an embedding or a cue changes its values.
PREPROCESSING = 1


@dataclass(frozen=True)
class EncoderId:
    name: str
    weights_sha256: str
    preprocessing: int

    @property
    def key(self) -> str:
        """For file names. The fields themselves may have come from anywhere."""
        return hashlib.sha256(json.dumps(astuple(self)).encode()).hexdigest()[:32]

    def __str__(self) -> str:
        return (
            f"{self.name} (weights {self.weights_sha256[:8]}, preprocessing {self.preprocessing})"
        )
