"""What training frames are taken from: videos, and runs of images. Imports no torch."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inference.heads.episodes import Span
from inference.segmentation.scene import is_image

_IMAGES_IN_A_RUN = 256
_NOT_VIDEOS = {".csv", ".json", ".log", ".md", ".pdf", ".safetensors", ".txt", ".xlsx", ".xml"}


@dataclass(frozen=True)
class VideoFootage:
    """Spans are on the file's own clock."""

    key: str  # fit for a file's name, and names no patient
    path: Path
    features: Path | None = None  # the default encoder's, if the video has been analysed
    marked: tuple[Span, ...] = ()  # polyps and treatments
    dismissed: tuple[Span, ...] = ()  # suggested polyps that a reviewer did not confirm


@dataclass(frozen=True)
class ImageFootage:
    """Images of one folder. Their order by name stands for time."""

    key: str
    paths: tuple[Path, ...]


Footage = VideoFootage | ImageFootage


def find_footage(folder: Path, passing_over: Sequence[Path] = ()) -> list[Footage]:
    """All that is in `folder` and below. Recorders name videos in any way, so other files count."""
    found: list[Footage] = []
    ignored = {path.resolve() for path in passing_over}
    for top, folders, names in os.walk(folder.resolve()):
        folders[:] = [name for name in _visible(folders) if Path(top, name) not in ignored]
        files = [path for name in _visible(names) if (path := Path(top, name)).is_file()]
        images = [path for path in files if is_image(path)]
        for start in range(0, len(images), _IMAGES_IN_A_RUN):
            run = tuple(images[start : start + _IMAGES_IN_A_RUN])
            found.append(ImageFootage(_key(run), run))
        others = [path for path in files if not is_image(path)]
        found += [VideoFootage(_key([p]), p) for p in others if p.suffix.lower() not in _NOT_VIDEOS]
    return found


def origin_of(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()


def _visible(names: list[str]) -> list[str]:
    """In natural order: frame_9 before frame_10."""

    def natural(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", name)
        return [int(part) if place % 2 else part for place, part in enumerate(parts)], name

    return sorted((name for name in names if not name.startswith(".")), key=natural)


def _key(paths: Sequence[Path]) -> str:
    described = [(os.fsencode(path), path.stat().st_size) for path in paths]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:32]
