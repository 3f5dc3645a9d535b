"""Gunicorn's configuration: what a web process does as it starts, and after each answer."""

import gc
import threading
from importlib import import_module
from typing import Any


def post_worker_init(worker: object) -> None:
    """So that the first reader need not wait."""
    from django.db import connections

    from colonoq_web.audit.mirror.current import refresh_for_ever

    # A new connection to PostgreSQL, with its cold caches, takes longer than most pages' queries.
    connections.settings["default"].update(CONN_MAX_AGE=600, CONN_HEALTH_CHECKS=True)
    import_module("colonoq_web.urls")
    import_module("scipy.optimize")
    import_module("statsmodels.genmod.generalized_linear_model")
    # Or each full collection would walk through all of those modules, in the middle of a request.
    gc.freeze()
    gc.set_threshold(50_000)  # A large page makes that many objects, and hardly any cycles.
    threading.Thread(target=refresh_for_ever, name="mirror", daemon=True).start()


def post_request(worker: object, request: Any, environ: dict[str, Any]) -> None:
    from colonoq_web.api.bodies import discard_the_rest

    if connection := environ.get("gunicorn.socket"):
        discard_the_rest(request.body, connection)
