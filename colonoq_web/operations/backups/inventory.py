"""The files that the database names, and which of them an admin has given up for lost.

It reads by the models of the database's own migrations, which may be an earlier release's.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.migrations.state import ProjectState

from colonoq_web.analysis.fitting.own_encoders import files_of_own_encoders
from colonoq_web.analysis.models import FrameState, JobKind, JobState
from colonoq_web.operations import schema
from colonoq_web.operations.backups.layout import BackupError, write_whole
from colonoq_web.procedures.transactions import snapshot

_IN_A_FITTED_FOLDER = ("model.json", "model.safetensors")
_GIVEN_UP = "lost-files.json"
_FORMAT_VERSION = 1


class Inventory:
    """As paths in the data folder, and without what retention has deleted."""

    def __init__(self, state: ProjectState) -> None:
        self._state = state
        keys = dict(self._rows("procedures.Video", "pk", "key"))
        self._folders = {pk: f"videos/{key.hex}" for pk, key in keys.items()}
        self._analyses = {
            video: f"{self._folders[video]}/{name}"
            for video, name in self._rows("analysis.Extraction", "video", "folder_name")
        }
        self.video_folders = set(self._folders.values())
        # Those that a backup may leave out, since the features have been made.
        self.spare_originals = {f"{self._folders[video]}/original" for video in self._analyses}
        self.files = {*self._of_videos(), *self._fitted(), *files_of_own_encoders(state)}

    def _rows(self, model: str, *columns: str, **conditions: Any) -> list[Any]:
        if tuple(model.lower().split(".")) not in self._state.models:
            return []
        rows = self._state.apps.get_model(model)._base_manager.filter(**conditions)
        return list(rows.values_list(*columns))

    def _of_videos(self) -> Iterator[str]:
        expiries = self._rows("operations.Expiry", "video", "original_at", "pictures_at")
        without_original = {video for video, original_at, _ in expiries if original_at}
        pictures_at = {video: at for video, _, at in expiries if at}
        for video in self._folders.keys() - without_original:
            yield f"{self._folders[video]}/original"

        with_pictures = self._analyses.keys() - pictures_at.keys()
        kinds = {"kind__in": (JobKind.ANALYSE, JobKind.FULL_RATE), "state": JobState.DONE}
        columns = ("pk", "video", "kind", "attempt", "queued_at")
        for pk, video, kind, attempt, queued_at in self._rows("analysis.Job", *columns, **kinds):
            if video in pictures_at and queued_at < pictures_at[video]:
                continue
            if kind == JobKind.ANALYSE:
                with_pictures.add(video)
            else:
                yield f"{self._folders[video]}/{kind}-{pk}-{attempt}/full-rate.mp4"

        for video, folder in self._analyses.items():
            yield f"{folder}/features.safetensors"
            if video in with_pictures:
                yield from (f"{folder}/review.mp4", f"{folder}/layout.jpg")
        done = self._rows("analysis.Frame", "pk", "extraction__video", state=FrameState.DONE)
        for pk, video in done:
            yield f"{self._analyses[video]}/frame-{pk}.safetensors"
            if video in with_pictures:
                yield f"{self._analyses[video]}/frame-{pk}.jpg"

    def _fitted(self) -> Iterator[str]:
        concept_sets = self._rows("analysis.StoredConceptSet", "key", key__isnull=False)
        folders = [
            *(f"models/{key.hex}" for [key] in self._rows("analysis.StoredModel", "key")),
            *(f"concepts/{key.hex}" for [key] in concept_sets),
            *(f"timing/{name}" for [name] in self._rows("analysis.Timing", "folder_name")),
        ]
        return (f"{folder}/{name}" for folder in folders for name in _IN_A_FITTED_FOLDER)

    def described(self, names: Collection[str]) -> list[str]:
        """Each with its video's id, by which pages and the log know it."""
        videos = {folder: f" (video {pk})" for pk, folder in self._folders.items()}
        return [name + videos.get("/".join(name.split("/")[:2]), "") for name in sorted(names)]


def take_inventory() -> Inventory:
    with nullcontext() if connection.in_atomic_block else snapshot():
        return Inventory(schema.state_after(schema.applied_migrations()))


def missing_files() -> set[str]:
    """A file is deleted only after its row, so one whose row is still there afterwards is lost."""
    absent = {name for name in take_inventory().files if not (settings.DATA_DIR / name).is_file()}
    return absent and absent & take_inventory().files


def given_up() -> set[str]:
    path = Path(settings.DATA_DIR, _GIVEN_UP)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > _FORMAT_VERSION:
            raise BackupError(f"{path} comes from a newer ColonoQ. Upgrade.")
        return set(stored["files"])
    except FileNotFoundError:
        return set()
    except (ValueError, KeyError, TypeError) as error:
        raise BackupError(f"{path} is damaged. Delete it.") from error


def give_up(names: set[str]) -> None:
    """In place of those given up before. The list is backed up with the other files."""
    path = Path(settings.DATA_DIR, _GIVEN_UP)
    if not names:
        path.unlink(missing_ok=True)
    elif names != given_up():
        content = {"format_version": _FORMAT_VERSION, "files": sorted(names)}
        write_whole(path, json.dumps(content, indent=1).encode())
    videos = Path(settings.DATA_DIR, "videos")
    if names and not any(videos.glob("*")):  # Empty, it would pass for a volume that is away.
        videos.mkdir(exist_ok=True)
        (videos / "all-given-up").touch()
