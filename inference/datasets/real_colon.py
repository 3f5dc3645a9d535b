"""A REAL-Colon download: its videos and lesions, their frames, and when lesions and withdrawal are.

A video is taken in as one frame a second, packed unchanged into a video file.
"""

import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
from PIL import Image

from inference.errors import RefusedInputError
from inference.heads.episodes import Span
from inference.video.container import is_frame_rate

_VIDEO_NAME = re.compile(r"[0-9]{3}-[0-9]{3}")
_VIDEO_COLUMNS = ("unique_video_name", "age", "sex", "fps", "num_frames", "num_lesions", "bbps")
_LESION_COLUMNS = ("unique_object_id", "unique_video_name", "histology_class")
_UNKNOWN = ("", "na", "n.a.", "n/a", "nan")
_NO_POLYP = "NO POLYP"
_ADENOMAS, _SERRATED = ("AD",), ("SSL", "TSA")
_HISTOLOGY_CLASSES = (*_ADENOMAS, *_SERRATED, "HP", "OTHER", _NO_POLYP)
_MOST_FRAMES = 10**7

# A download with less than this share of a video's files is taken to be unfinished.
_WHOLE_SHARE = 0.99

_FRAME_NAME = re.compile(r"[0-9]{3}-[0-9]{3}_([0-9]{1,9})(?:\.0)?(?:\.jpg|\.xml)?")

# The labels of frames, as the table of phases spells them.
_CECUM = ("ceacum", "caecum", "cecum")
_WITHDRAWAL = (*_CECUM, "ileum", "ascending", "transverse", "descending", "sigmoid", "rectum")


@dataclass(frozen=True)
class ListedVideo:
    root: Path
    name: str  # SSS-VVV
    fps: float
    frames: int
    age: int | None
    sex: str  # as written, in lower case
    bbps: float | None
    stated_lesions: int | None
    histology: dict[str, str]  # each lesion's class, by its id

    @property
    def study(self) -> str:
        return self.name[:3]

    @property
    def polyp_ids(self) -> list[str]:
        """What was removed and proved to be no polyp is not one."""
        return [lesion for lesion, kind in self.histology.items() if kind != _NO_POLYP]

    @property
    def polyps(self) -> int | None:
        """Unknown if the table of lesions lacks some."""
        if self.stated_lesions is None or len(self.histology) < self.stated_lesions:
            return None
        return len(self.polyp_ids)

    @property
    def adenomas(self) -> int | None:
        return self._count(_ADENOMAS)

    @property
    def serrated_lesions(self) -> int | None:
        """Hyperplastic polyps are not counted."""
        return self._count(_SERRATED)

    def _count(self, classes: tuple[str, ...]) -> int | None:
        kinds = self.histology.values()
        if self.polyps is None or any(kind not in _HISTOLOGY_CLASSES for kind in kinds):
            return None
        return sum(kind in classes for kind in kinds)


def list_videos(root: Path) -> list[ListedVideo]:
    """Every video in the tables, whether or not its frames have been downloaded."""
    histology: dict[str, dict[str, str]] = {}
    video_rows = _read_rows(root / "video_info.csv", _VIDEO_COLUMNS)
    for row in _read_rows(root / "lesion_info.csv", _LESION_COLUMNS):
        lesions = histology.setdefault(row["unique_video_name"], {})
        lesions[row["unique_object_id"]] = row["histology_class"].upper()
    videos: dict[str, ListedVideo] = {}
    for number, row in enumerate(video_rows, 2):
        name = row["unique_video_name"]
        try:
            if name in videos:
                raise ValueError("the video is listed twice")
            videos[name] = _listed(root, row, histology.get(name, {}))
        except ValueError as error:
            raise RefusedInputError(
                f"Row {number} of video_info.csv cannot be used: {error}. Download it again."
            ) from error
    return list(videos.values())


def _listed(root: Path, row: dict[str, str], histology: dict[str, str]) -> ListedVideo:
    def number(column: str) -> float | None:
        return None if row[column].lower() in _UNKNOWN else float(row[column])

    def whole(column: str) -> int | None:
        value = number(column)
        if value is not None and not value.is_integer():
            raise ValueError(f"{column} is not a whole number")
        return None if value is None else int(value)

    # The name becomes part of paths.
    if not _VIDEO_NAME.fullmatch(row["unique_video_name"]):
        raise ValueError("the video's name is not like 001-001")
    fps, frames = number("fps"), whole("num_frames")
    if not (fps and is_frame_rate(fps) and frames and 0 < frames <= _MOST_FRAMES):
        raise ValueError("fps or num_frames is not plausible")
    return ListedVideo(
        root=root,
        name=row["unique_video_name"],
        fps=fps,
        frames=frames,
        age=whole("age"),
        sex=row["sex"].lower(),
        bbps=number("bbps"),
        stated_lesions=whole("num_lesions"),
        histology=histology,
    )


def frame_number(name: str) -> int | None:
    """One video writes frame 12 as 12.0."""
    match = _FRAME_NAME.fullmatch(name)
    return int(match[1]) if match else None


def numbered_files(video: ListedVideo, folder_kind: str) -> dict[int, Path]:
    """The files in its `frames` or `annotations` folder, by frame. Empty if there is no folder."""
    folder = video.root / f"{video.name}_{folder_kind}"
    pattern = f"{video.name}_*.{'jpg' if folder_kind == 'frames' else 'xml'}"
    with _reading(folder):
        numbered = {frame_number(path.name): path for path in folder.glob(pattern)}
    return {number: path for number, path in numbered.items() if number is not None}


def choose_frames(video: ListedVideo, files: dict[int, Path]) -> list[Path | None]:
    """The frame nearest to each whole second, or None if there is none within half a second."""
    numbers = np.array(sorted(files))
    wanted = np.arange(math.ceil(video.frames / video.fps)) * video.fps
    nearest = numbers[np.searchsorted((numbers[:-1] + numbers[1:]) / 2, wanted)]
    near = np.abs(nearest - wanted) <= max(video.fps / 2, 1)
    if near.mean() < _WHOLE_SHARE:
        raise RefusedInputError(
            f"Its frames cover only {near.sum()} of {len(near)} seconds. "
            "Finish downloading and unpacking it, then import again."
        )
    return [files[number] if found else None for number, found in zip(nearest, near, strict=True)]


def pack_frames(
    frames: Sequence[Path | None], path: Path, on_progress: Callable[[float, float], None]
) -> None:
    """Write Motion JPEG at one picture a second. The same frames give the same bytes."""
    options = {"fflags": "+bitexact"}
    with av.open(str(path.absolute()), "w", "mov", container_options=options) as container:
        stream = container.add_stream("mjpeg", rate=1)
        stream.pix_fmt = "yuvj420p"
        stream.width, stream.height = _first_size(frames)
        for second, frame in enumerate(frames):
            # A picture that cannot be decoded keeps the second's place on the clock.
            packet = av.Packet(_frame_bytes(frame) or b"\0")
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1), True
            packet.pts, packet.dts, packet.duration = second, second, 1
            container.mux(packet)
            on_progress(second + 1, len(frames))


def _frame_bytes(frame: Path | None) -> bytes:
    if frame is None:
        return b""
    with _reading(frame):
        return frame.read_bytes()


def _first_size(frames: Sequence[Path | None]) -> tuple[int, int]:
    for frame in filter(None, frames):
        try:
            with Image.open(frame, formats=["JPEG"]) as picture:
                return picture.size
        except (OSError, Image.DecompressionBombError):
            continue
    raise RefusedInputError("None of its frames is a readable JPEG picture. Download it again.")


def lesion_spans(
    video: ListedVideo, on_progress: Callable[[float, float], None]
) -> dict[str, Span]:
    """From the first box of each lesion to the end of its last, by the lesion's id."""
    files = numbered_files(video, "annotations")
    seen: dict[str, list[int]] = {}
    without_boxes = 0
    for done, (number, path) in enumerate(files.items(), 1):
        with _reading(path):
            lesions = ElementTree.parse(path).findall("object/unique_id")
        without_boxes += not lesions
        if number < video.frames:
            for lesion in lesions:
                seen.setdefault((lesion.text or "").strip(), []).append(number)
        on_progress(done, len(files))
    # With files lacking, a lesion's first box may be among them. A copy that keeps only the frames
    # with boxes lacks none that matter.
    if not files or (without_boxes and len(files) < _WHOLE_SHARE * video.frames):
        raise RefusedInputError(
            f"It has annotations for {len(files)} of {video.frames} frames. "
            "Finish downloading and unpacking them, then import again."
        )
    return {lesion: _span(video, numbers) for lesion, numbers in seen.items()}


def withdrawal_span(video: ListedVideo) -> Span:
    """From the first frame of the cecum to the end of the last one of any part of the colon."""
    name = f"{video.name}.csv"
    found = [*video.root.glob(name), *sorted(video.root.glob(f"*/{name}"))]
    if not found:
        raise RefusedInputError(f"There is no {name}, which is a separate download.")
    phases = {
        number: row["GT"].lower()
        for row in _read_rows(found[0], ("frame_filename", "GT"))
        if (number := frame_number(row["frame_filename"])) is not None and number < video.frames
    }
    if max(phases, default=-1) + 1 < _WHOLE_SHARE * video.frames:
        raise RefusedInputError(f"{name} stops before the video does. Download it again.")
    cecum = [number for number, phase in phases.items() if phase in _CECUM]
    if not cecum:
        raise RefusedInputError(f"{name} labels no frame as the cecum.")
    last = max(number for number, phase in phases.items() if phase in _WITHDRAWAL)
    return _span(video, [min(cecum), last])


def _span(video: ListedVideo, numbers: list[int]) -> Span:
    return min(numbers) / video.fps, (max(numbers) + 1) / video.fps


def _read_rows(path: Path, columns: tuple[str, ...]) -> list[dict[str, str]]:
    with _reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        if lacking := [name for name in columns if name not in (reader.fieldnames or ())]:
            raise RefusedInputError(f"{path.name} has no column {lacking[0]}. Download it again.")
        return [{name: row[name].strip() for name in columns} for row in reader]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """These names may be shown: the data set is public, and they identify nobody."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise RefusedInputError(
            f"There is no {path.name}. Name the folder into which REAL-Colon was unpacked."
        ) from error
    except (OSError, SyntaxError, UnicodeDecodeError, csv.Error) as error:
        raise RefusedInputError(f"{path.name} cannot be read. Download it again.") from error
