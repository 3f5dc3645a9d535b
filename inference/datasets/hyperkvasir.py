"""HyperKvasir's stills with their classes, folds and polyp masks, however they are laid out.

For fitting, they are read as plain views of the colon, without the recorder's text and inset.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inference.errors import RefusedInputError
from inference.segmentation.scene import is_image, read_image

CREDIT = "HyperKvasir (Borgli et al., Scientific Data 7:283, 2020), CC BY 4.0"
_FOLDS_FILE = "2_fold_split.csv"
POLYP, CECUM = "polyp", "normal-cecum"
MAYO_GRADES = tuple(f"ulcerative-colitis-grade-{grade}" for grade in (1, 2, 3))
# The colon, with nothing in it that its labellers called a finding.
_POLYP_FREE = (CECUM, "bbps-2-3", "bbps-0-1", "impacted-stool")

# The download's folders, where the folds' file has another name for a class that is used here.
_FOLDER_CLASSES = {"polyps": POLYP, "cecum": CECUM}
_MASKS, _SEGMENTED = "masks", "segmented-images"


@dataclass(frozen=True)
class Still:
    path: Path
    label: str
    fold: int  # 0 or 1
    mask: Path | None = None

    def read(self) -> NDArray[np.uint8]:
        return read_image(self.path)

    def read_mask(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Empty where there is no mask. The download's masks are JPEG, so not quite two-valued."""
        if self.mask is None:
            return np.zeros(shape[:2], bool)
        mask: NDArray[np.bool_] = read_image(self.mask)[..., 0] > 127
        if mask.shape != shape[:2]:
            raise RefusedInputError(f"The mask {self.mask.name} is not the size of its image.")
        return mask


# Passes stills through, and may show how far the named step has come.
Track = Callable[[Sequence[Still], str], Iterable[Still]]


@dataclass(frozen=True)
class HyperKvasir:
    labelled: list[Still]
    masked: list[Still]  # polyps, each with its mask
    official_folds: bool

    @property
    def polyp_free(self) -> list[Still]:
        return [still for still in self.labelled if still.label in _POLYP_FREE]

    def first(self, count: int) -> "HyperKvasir":
        """At most `count` stills of each class in each fold."""

        def cut(stills: list[Still]) -> list[Still]:
            groups = defaultdict(list)
            for still in stills:
                groups[still.label, still.fold].append(still)
            return [still for group in groups.values() for still in group[:count]]

        return HyperKvasir(cut(self.labelled), cut(self.masked), self.official_folds)


def find_hyperkvasir(folder: Path, folds: Path | None = None) -> HyperKvasir:
    """Without the folds' file, a still's folder is its class and the folds take turns by name."""
    if not folder.is_dir():
        raise RefusedInputError(f"{folder} is not a folder. Name the one that holds HyperKvasir.")
    files = sorted(
        (Path(top, name) for top, _, names in os.walk(folder.resolve()) for name in names),
        key=lambda path: (path.name, path),
    )
    masks = {path.stem: path for path in files if is_image(path) and path.parent.name == _MASKS}
    images = [path for path in files if is_image(path) and path.parent.name != _MASKS]
    # The download has every polyp twice. Its masks were drawn on the copies beside them.
    copies = {path.stem: path for path in images if path.parent.parent.name == _SEGMENTED}
    images = [path for path in images if path.parent.parent.name != _SEGMENTED]
    folds = folds or next((path for path in files if path.name == _FOLDS_FILE), None)
    if folds:
        listed = _read_folds(folds)
        labelled = [Still(path, *listed[path.stem]) for path in images if path.stem in listed]
        fold_of = {stem: fold for stem, (_, fold) in listed.items()}
    else:
        labelled = _in_turns(images)
        fold_of = {stem: place % 2 for place, stem in enumerate(masks)}
        fold_of |= {still.path.stem: still.fold for still in labelled}
    outlined = {still.path.stem: still.path for still in labelled} | copies
    masked = [
        Still(outlined[stem], POLYP, fold_of[stem], mask)
        for stem, mask in masks.items()
        if stem in outlined and stem in fold_of
    ]
    if not labelled and not masked:
        raise RefusedInputError(f"{folder} holds none of HyperKvasir's images. Check the folder.")
    return HyperKvasir(labelled, masked, official_folds=folds is not None)


def _read_folds(path: Path) -> dict[str, tuple[str, int]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {
                Path(row["file-name"]).stem: (
                    row["class-name"],
                    ("0", "1").index(row["split-index"]),
                )
                for row in csv.DictReader(file, delimiter=";")
            }
    except (OSError, csv.Error, KeyError, TypeError, ValueError) as error:
        raise RefusedInputError(
            f"{path} cannot be read as {_FOLDS_FILE}: rows of file-name;class-name;split-index, "
            "with folds 0 and 1."
        ) from error


def _in_turns(images: list[Path]) -> list[Still]:
    seen: dict[str, int] = defaultdict(int)
    stills = []
    for path in images:
        label = _FOLDER_CLASSES.get(path.parent.name, path.parent.name)
        stills.append(Still(path, label, seen[label] % 2))
        seen[label] += 1
    return stills


# Stool counts as a clear view: bowel preparation is a measure of its own. Its two classes get small
# shares because many of their stills are near twins.
_CLASS_SHARES = {
    POLYP: 0.36,
    CECUM: 0.18,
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
