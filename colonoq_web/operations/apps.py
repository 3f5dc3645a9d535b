from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "colonoq_web.operations"

    def ready(self) -> None:
        from colonoq_web.operations import retention  # noqa: F401  (for its signal receivers)
