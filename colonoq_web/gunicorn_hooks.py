"""Gunicorn's configuration: what a web process does so that its first reader need not wait."""

import gc
import threading
from importlib import import_module


def post_worker_init(worker: object) -> None:
    from django.db import connections

    from colonoq_web.audit.mirror.current import refresh_for_ever

    # A new connection to PostgreSQL, with its cold caches, takes longer than most pages' queries.
    connections.settings["default"].update(CONN_MAX_AGE=600, CONN_HEALTH_CHECKS=True)
    import_module("colonoq_web.urls")
    import_module("statsmodels.genmod.generalized_linear_model")
    # Or each full collection would walk through all of those modules, in the middle of a request.
    gc.freeze()
    threading.Thread(target=refresh_for_ever, name="mirror", daemon=True).start()
