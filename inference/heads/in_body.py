"""Inside the body or outside it, told by a picture's distance from pictures of the colon.

The head has seen nothing but the colon, so whatever is new to it counts as outside. That errs the
safe way: a picture wrongly outside loses a second of Q, and one wrongly inside may show a patient.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.encoder_id import EncoderId
from inference.storage import SHIPPED, load_head

SMOOTHING_RADIUS = 3
_CLEAR_VIEW, _ANY_VIEW = 0, 1
# A clear inside falls below this sum of votes only if it stands alone among outside samples.
_ALONE = -4.0
# Of the samples inside: the least share that is clearly so, and that shows the colon itself.
_MIN_CERTAIN_SHARE, _MIN_COLON_SHARE = 0.5, 0.15


@dataclass(frozen=True, eq=False)
class InBodyHead:
    """Two Gaussians on the embedding: of clear views of the colon, and of views of any quality."""

    name: str
    encoder: EncoderId
    fitted_on: dict[str, Any]
    means: NDArray[np.float32]  # (2, d)
    whitenings: NDArray[np.float32]  # (2, d, d) scaled so that a typical distance is 1
    inside_within: tuple[float, float]  # for each Gaussian, the distance that scores 1
    outside_beyond: tuple[float, float]  # and the distance that scores -1

    def score(
        self, embedding: NDArray[np.floating], cues: Mapping[str, NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """(n,) scores of (n, d) embeddings: 1 or more is clearly inside, -1 or less outside."""
        # A clear view is the colon in any light or dye. A poor one has too little in it to tell a
        # wall from a gown, so its colour must agree.
        poor_view = np.minimum(self._nearness(embedding, _ANY_VIEW), _colour_score(cues))
        score = np.maximum(self._nearness(embedding, _CLEAR_VIEW), poor_view)
        return np.asarray(score, np.float32)

    def doubt(
        self,
        embedding: NDArray[np.floating],
        cues: Mapping[str, NDArray[np.float32]],
        in_body: NDArray[np.bool_],
    ) -> str | None:
        """A warning unless there are samples inside the body and they look like a colonoscopy."""
        if in_body.any():
            certain = self.score(embedding, cues)[in_body] >= 1
            colon = self._nearness(embedding[in_body], _CLEAR_VIEW) >= 0
            if certain.mean() >= _MIN_CERTAIN_SHARE and colon.mean() >= _MIN_COLON_SHARE:
                return None
        return "Little of this recording looks like a colon. Check that it is a colonoscopy."

    def _nearness(self, embedding: NDArray[np.floating], which: int) -> NDArray[np.float32]:
        whitened = (embedding.astype(np.float32) - self.means[which]) @ self.whitenings[which]
        inside, outside = self.inside_within[which], self.outside_beyond[which]
        beyond = (np.linalg.norm(whitened, axis=1) - inside) / (outside - inside)
        return np.asarray(1 - 2 * beyond, np.float32)


def load_in_body_head(folder: Path = SHIPPED / "in-body-1") -> InBodyHead:
    return load_head(
        InBodyHead,
        folder,
        if_newer=f"The in-body head in {folder} comes from a newer ColonoQ. Upgrade.",
        if_unreadable=f"The in-body head in {folder} cannot be read. Install ColonoQ again.",
    )


def smooth_in_body(scores: NDArray[np.floating], usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(n,) verdicts, each from the samples within SMOOTHING_RADIUS of it.

    A sample that is clearly outside stays so, whatever surrounds it. An unclear one is inside only
    near a clear inside, and if its neighbours lean that way too.
    """
    votes = np.where(usable, np.clip(np.nan_to_num(scores, nan=-1), -1, 1), 0)
    leaning, certain = _window_sums(votes), votes >= 1
    supported = (votes > -1) & (leaning > 0) & (_window_sums(certain) > 0)
    inside: NDArray[np.bool_] = usable & (supported | (certain & (leaning >= _ALONE)))
    return inside


def _colour_score(cues: Mapping[str, NDArray[np.float32]]) -> NDArray[np.float32]:
    """Red, brown and yellow score 1 or more; grey and white 0; blue, green and violet -1."""
    warmth = np.maximum(cues["redness"] + cues["yellowness"], 0) / 0.15
    not_cold = (np.minimum(cues["redness"], cues["yellowness"]) + 0.25) / 0.15
    return np.asarray(np.minimum(warmth, not_cold), np.float32)


def _window_sums(values: NDArray[Any]) -> NDArray[np.float64]:
    padded = np.pad(values.astype(np.float64), SMOOTHING_RADIUS)
    shifts = [padded[shift : shift + len(values)] for shift in range(2 * SMOOTHING_RADIUS + 1)]
    return sum(shifts, np.zeros(len(values)))
