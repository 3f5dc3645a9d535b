"""The Django app, which connects the change feed's signals."""

from importlib import import_module

from django.apps import AppConfig


class ProceduresConfig(AppConfig):
    name = "colonoq_web.procedures"

    def ready(self) -> None:
        import_module(f"{self.name}.change_feed")  # for its signal receivers
