"""The Django app, which connects its signals."""

from importlib import import_module

from django.apps import AppConfig


class ProceduresConfig(AppConfig):
    name = "colonoq_web.procedures"

    def ready(self) -> None:
        for module in ("change_feed", "corrections"):  # for their signal receivers
            import_module(f"{self.name}.{module}")
