"""The Django app. It makes files go with their rows, whichever deletion cascades to those."""

from functools import partial
from typing import Any

from django.apps import AppConfig, apps
from django.db import transaction
from django.db.models.signals import post_delete


class OperationsConfig(AppConfig):
    name = "colonoq_web.operations"

    def ready(self) -> None:
        post_delete.connect(_remove_folder, sender=apps.get_model("procedures.Video"))
        post_delete.connect(_remove_received_bytes, sender=apps.get_model("uploads.Upload"))


def _remove_folder(instance: Any, **_: Any) -> None:
    from colonoq_web.analysis.videos import orphan_files

    orphan_files.note(instance)
    transaction.on_commit(partial(orphan_files.settle, instance))


def _remove_received_bytes(instance: Any, **_: Any) -> None:
    transaction.on_commit(partial(instance.path.unlink, missing_ok=True))
