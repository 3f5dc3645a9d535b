"""Taking videos from a recorder's share. The share itself is only ever read."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site
from colonoq_web.analysis.outages import PassingError, RefusedVideoError
from colonoq_web.analysis.videos.intake import check_room_for, plain_name, receive_video
from colonoq_web.analysis.videos.orphan_files import scratch_folder
from colonoq_web.procedures.file_names import natural_key
from colonoq_web.procedures.matching.origin import Origin, moment_at
from colonoq_web.procedures.matching.rooms import is_a_room
from colonoq_web.procedures.models import Video
from colonoq_web.uploads.models import WatchedFile

# Recorders keep stills, reports and files in transit beside their videos.
_NOT_VIDEOS = frozenset(
    ".bmp .crdownload .csv .db .doc .docx .filepart .ini .jpeg .jpg .json .log .part .partial "  # noqa: SIM905
    ".pdf .png .tif .tiff .tmp .txt .xls .xlsx .xml".split()
)
_COMPARED_BYTES = 1 << 16


@dataclass(frozen=True)
class _State:
    size: int
    modified_ns: int


def _state_of(path: Path) -> _State:
    stat = path.stat()
    return _State(stat.st_size, stat.st_mtime_ns)


class FolderWatch:
    def __init__(self, folder: Path, site: Site, settle_s: float, room: str = "") -> None:
        self._folder, self._site, self._settle_s = folder.resolve(), site, settle_s
        self._room = room
        # Timed by this machine's clock, because a recorder's may be hours out.
        self._seen: dict[tuple[Path, _State], float] = {}
        self.growing = 0

    def scan(self) -> Iterator[str]:
        """Take each new file that has stopped changing, and say what became of it."""
        rows = WatchedFile.objects.filter(site=self._site)
        done = {row.path_hash: _State(row.size, row.modified_ns) for row in rows}
        seen, self._seen, self.growing = self._seen, {}, 0
        for path in self._files():
            try:
                state = _state_of(path)
                if done.get(_hash(path)) == state:
                    continue
                since = self._seen[path, state] = seen.get((path, state), time.monotonic())
                if (path, state) not in seen or time.monotonic() - since < self._settle_s:
                    self.growing += 1
                elif outcome := self._take(path, state):
                    yield outcome
            except (OSError, PassingError) as error:
                cause = error.strerror if isinstance(error, OSError) else str(error)
                self._seen = {key: at for key, at in self._seen.items() if key[0] != path}
                yield f"A file could not be copied, and will be tried again: {cause}"

    def _files(self) -> list[Path]:
        found = []
        for folder, subfolders, names in os.walk(self._folder):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            found += [Path(folder, name) for name in names if not name.startswith((".", "~"))]
        videos = [path for path in found if path.suffix.lower() not in _NOT_VIDEOS]
        # A link could lead to any file on this machine.
        plain = [path for path in videos if path.is_file() and not path.is_symlink()]
        return sorted(plain, key=lambda path: natural_key(str(path)))

    def _origin(self, path: Path, state: _State) -> Origin:
        folders = path.relative_to(self._folder).parent.parts
        if is_a_room(self._folder.name):
            folders = (self._folder.name, *folders)
        return Origin(self._room, folders=folders, modified_at=moment_at(state.modified_ns / 1e9))

    def _take(self, path: Path, state: _State) -> str | None:
        key = {"site": self._site, "path_hash": _hash(path)}
        row = WatchedFile.objects.filter(**key).first() or WatchedFile(**key)
        row.name = row.refusal = ""
        try:
            check_room_for(state.size)
            with scratch_folder() as scratch:
                copy = scratch / "copy"
                shutil.copyfile(path, copy)
                if _state_of(path) != state:
                    self.growing += 1
                    return None
                shorter = row.video if row.video and _grew_into(row.video, copy) else None
                with access_log.command("watch"):
                    row.video, new = receive_video(
                        copy,
                        name=path.name,
                        site=self._site,
                        origin=self._origin(path, state),
                        longer_than=shorter,
                    )
                    about = f"video {row.video.pk}; site {self._site}"
                    access_log.note(about, procedure_id=row.video.procedure_id)
            outcome = _outcome(row.video, new)
        except PassingError:
            raise
        except RefusedVideoError as refusal:
            row.name, row.refusal = plain_name(path.name), str(refusal)
            outcome = f"A file was refused (the Videos page names it): {refusal}"
        row.size, row.modified_ns = state.size, state.modified_ns
        row.save()
        return outcome


def _hash(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def _grew_into(video: Video, path: Path) -> bool:
    """Whether a recorder that had paused went on with the same recording.

    The middle is compared, because closing a file rewrites its header.
    """
    with suppress(FileNotFoundError), video.original.open("rb") as old, path.open("rb") as new:
        old.seek(video.size // 2)
        new.seek(video.size // 2)
        piece = old.read(_COMPARED_BYTES)
        return path.stat().st_size >= video.size and piece == new.read(len(piece))
    return False


def _outcome(video: Video, new: bool) -> str:
    if not new:
        return f"A file is the same as {video}, and was not taken again."
    if video.procedure is None:
        return f"Took {video}. It waits on the Videos page to be assigned."
    how = ", by its room and time" if video.time_match else ""
    return f"Took {video} for {video.procedure}{how}."
