"""The pictures that the probes and the colon head are fitted on, made from stills of the colon."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from inference.datasets.hyperkvasir import (
    CECUM,
    INTERIOR,
    POLYP,
    HyperKvasir,
    Still,
    mirror_over_inset,
    read_view,
)
from inference.errors import RefusedInputError
from inference.training import organs
from inference.training.distortions import POOR_VIEWS, SIZE, Pixels, from_image, to_image
from inference.training.starter import CLEAR, FLUID, LabelledPicture, make_picture

CLEAN, LOST = "bbps-2-3", "lost view"
STOOL = ("bbps-0-1", "impacted-stool")
# Through no imitated equipment, and never fitted on. It sets the cecum probe's threshold.
UNALTERED = "unaltered cecum"
OTHER_ORGANS = ("oesophagus", "stomach", "surgery")
# The stills whose polyp covers less than this share of the view.
_SMALL_POLYP, _SMALL = "small polyp", 0.15

_Maker = Callable[[Still, Generator], Pixels]


def is_held_back(still: Path) -> bool:
    """About a third of the ceca are never fitted on, so that the shipped probe can be measured."""
    return still.name[0] in "012"


def _plain(still: Still, _: Generator) -> Pixels:
    return from_image(read_view(still.path))


def _drawn(draw: Callable[[Pixels, Generator], Pixels]) -> _Maker:
    return lambda still, rng: draw(_plain(still, rng), rng)


def _polyp_in(still: Still) -> NDArray[np.bool_]:
    """(224, 224) in the frame of `read_view`."""
    mask = still.read_mask(still.read().shape)
    covered = Image.fromarray(mirror_over_inset(255 * mask[..., None].astype(np.uint8))[..., 0])
    return from_image(_cut(covered, *INTERIOR)) > 0.3


def _healed(still: Still, rng: Generator) -> Pixels:
    return organs.healed(_plain(still, rng), _polyp_in(still), rng)


def _beside_polyp(still: Still, _: Generator) -> Pixels:
    """The largest square that the polyp leaves free, or else the one with least of it."""
    polyp = _polyp_in(still)
    squares = [
        (x, y, x + side, y + side)
        for side in (156, 134, 112, 90)
        for x in (0, (SIZE - side) // 2, SIZE - side)
        for y in (0, (SIZE - side) // 2, SIZE - side)
    ]
    best = min(squares, key=lambda box: max(polyp[box[1] : box[3], box[0] : box[2]].mean(), 0.01))
    return from_image(_cut(read_view(still.path), *(edge / SIZE for edge in best)))


def _beside_cecum(still: Still, rng: Generator) -> Pixels:
    """A corner, away from the landmarks: the same patient and equipment, and only a wall."""
    side = rng.uniform(0.42, 0.55)
    x, y = [(0, 0), (1 - side, 0), (1 - side, 1 - side)][rng.integers(3)]
    return from_image(_cut(read_view(still.path), x, y, x + side, y + side))


def _cut(image: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    width, height = image.size
    return image.crop((left * width, top * height, right * width, bottom * height))


# Each kind of picture: how many, from which classes, and how it is made.
_KINDS: dict[str, tuple[int, tuple[str, ...], _Maker]] = {
    CECUM: (640, (CECUM,), _plain),
    POLYP: (500, (POLYP,), _plain),
    CLEAN: (300, (CLEAN,), _plain),
    STOOL[0]: (300, STOOL[:1], _plain),
    STOOL[1]: (120, STOOL[1:], _plain),
    LOST: (400, (CECUM, POLYP, CLEAN), _plain),
    "healed": (300, (_SMALL_POLYP,), _healed),
    "beside a polyp": (250, (_SMALL_POLYP,), _beside_polyp),
    "beside the cecum": (300, (CECUM,), _beside_cecum),
    "foam": (400, (CLEAN, CLEAN, POLYP, CECUM), _drawn(organs.with_foam)),
    "treatment": (200, (POLYP,), _drawn(organs.with_treatment)),
    "retroflexion": (120, (POLYP, CLEAN), _drawn(organs.with_own_shaft)),
    "drawn colon": (350, (CECUM, POLYP), _drawn(organs.colon_lumen)),
    "oesophagus": (250, (CECUM, POLYP), _drawn(organs.oesophagus)),
    "stomach": (200, (CECUM, POLYP), _drawn(organs.stomach)),
    "surgery": (200, (CECUM, POLYP), _drawn(organs.surgery)),
    UNALTERED: (250, (CECUM,), lambda still, _: from_image(Image.fromarray(still.read()))),
}


def choose_probe_stills(
    data: HyperKvasir, group_of: Mapping[Path, int], seed: int
) -> list[tuple[str, Still]]:
    """A kind and a still for each picture. `group_of` gives twins the same number."""
    ceca = [still.path for still in data.labelled if still.label == CECUM]
    held_back = {group_of[path] for path in ceca if is_held_back(path)}
    pools = {_SMALL_POLYP: [still for still in data.masked if _polyp_in(still).mean() < _SMALL]}
    for still in data.labelled:
        if still.label != CECUM or group_of[still.path] not in held_back:
            pools.setdefault(still.label, []).append(still)
    chosen = []
    for kind, (count, labels, _) in _KINDS.items():
        rng = np.random.default_rng([seed, crc32(kind.encode())])
        for label in labels:
            if not (pool := pools.get(label)):
                raise RefusedInputError(f"The folder has no {label} stills. Name HyperKvasir's.")
            rows = np.resize(rng.permutation(len(pool)), count // len(labels))
            chosen += [(kind, pool[row]) for row in rows]
    return chosen


def make_probe_pictures(
    chosen: Sequence[tuple[str, Still]], seed: int
) -> Iterator[LabelledPicture]:
    """Each through random equipment, with its kind as its `view`."""
    for index, (kind, still) in enumerate(chosen):
        rng = np.random.default_rng([seed, index])
        view = str(rng.choice([*POOR_VIEWS, FLUID])) if kind == LOST else CLEAR
        source = np.clip(_KINDS[kind][2](still, rng), 0, 1).astype(np.float32)
        picture = replace(make_picture(source, view, rng), view=kind)
        if kind == UNALTERED:
            picture = replace(picture, pixels=np.asarray(to_image(source)))
        yield picture
