"""HyperKvasir's stills as plain views of the colon, with nothing of the recorder left in them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inference.errors import RefusedInputError

CREDIT = "HyperKvasir (Borgli et al., Scientific Data 7:283, 2020), CC BY 4.0"

# Stool counts as a clear view: bowel preparation is a measure of its own. Its two classes get small
# shares because many of their stills are near twins.
_CLASS_SHARES = {
    "polyp": 0.36,
    "normal-cecum": 0.18,
    "bbps-2-3": 0.28,
    "bbps-0-1": 0.13,
    "impacted-stool": 0.05,
}
_INSET_WIDTH, _INSET_HEIGHT = 0.38, 0.36
_FEATHER = 0.08
# Left, top, right, bottom: within the black corners, and clear of the text down the left side.
INTERIOR = (0.14, 0.07, 0.91, 0.93)


def choose_stills(images: Path, count: int, rng: np.random.Generator) -> list[Path]:
    """`count` files from `images`/CLASS/. None comes twice until its class has been used up."""
    classes = []
    for name in _CLASS_SHARES:
        files = sorted((images / name).glob("*.jpg"))
        if not files:
            raise RefusedInputError(f"{images / name} holds no stills. Name HyperKvasir's folder.")
        classes.append([files[index] for index in rng.permutation(len(files))])
    used = [0] * len(classes)
    chosen = []
    for drawn in rng.choice(len(classes), count, p=list(_CLASS_SHARES.values())):
        chosen.append(classes[drawn][used[drawn] % len(classes[drawn])])
        used[drawn] += 1
    return chosen


def read_view(path: Path) -> Image.Image:
    """The still's interior. In every class alike, tissue is mirrored over the inset's corner."""
    with Image.open(path) as still:
        covered = Image.fromarray(mirror_over_inset(np.asarray(still.convert("RGB"))))
    width, height = covered.size
    left, top, right, bottom = INTERIOR
    return covered.crop((left * width, top * height, right * width, bottom * height))


def black_out_inset(still: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(h, w, channels), with the inset's corner black whether or not it held one."""
    height, width = still.shape[:2]
    covered = still.copy()
    covered[round((1 - _INSET_HEIGHT) * height) :, : round(_INSET_WIDTH * width)] = 0
    return covered


def mirror_over_inset(still: NDArray[np.uint8]) -> NDArray[np.uint8]:
    pixels = still.astype(np.float32)
    height, width = pixels.shape[:2]
    edge = round(_INSET_WIDTH * width)
    mirrored = pixels.copy()
    mirrored[:, :edge] = pixels[:, edge : 2 * edge][:, ::-1]
    below_top = np.arange(height) / height - (1 - _INSET_HEIGHT)
    share = np.clip(1 + below_top / _FEATHER, 0, 1)[:, None, None]
    return np.asarray((pixels + share * (mirrored - pixels)).round(), np.uint8)
