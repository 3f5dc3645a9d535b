from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


class AuditConfig(AppConfig):
    name = "colonoq_web.audit"

    def ready(self) -> None:
        pre_migrate.connect(_before_migrating, self)
        post_migrate.connect(_after_migrating, self)


def _before_migrating(**_: Any) -> None:
    """SQLite alters a table by rebuilding it, which loses its triggers and trips over others'."""
    from colonoq_web.audit.mirror import change_log

    change_log.remove()


def _after_migrating(**_: Any) -> None:
    from colonoq_web.audit.mirror import change_log

    change_log.install()
