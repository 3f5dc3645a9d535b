"""schemathesis tries every operation of the schema on the app itself, in this process."""

import os
from contextlib import suppress
from unittest import SkipTest

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.strategies import booleans
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from colonoq_web.accounts.sign_in import create_token
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.uploads.models import Upload
from tests.web import factories

EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 10))  # for each operation, right and wrong
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
# Whether a few random bodies hold a valid one changes with every constant in the source.
NEW_PROCEDURE = {"reference": "N", "site": "North", "physician": "A", "performed_on": "2026-03-02"}

schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")


@pytest.fixture
def app(settings):
    settings.API_REQUESTS_PER_MINUTE = 10**6
    # As Django's own client does, or a request would end the test's transaction.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.mark.slow
def test_no_request_meets_a_server_error_or_an_answer_outside_the_schema(app, admin, monkeypatch):
    procedure = factories.procedure("GGPPOM" * 3, polyps=1, sex="male")
    factories.procedure()
    mark = add_mark(user=admin, procedure=procedure, kind="withdrawal", start_s=0, end_s=9)
    real = {
        "procedure_id": procedure.pk,
        "video_id": procedure.videos.get().pk,
        "mark_id": mark.id,
        "upload_id": str(Upload.objects.create(user=admin, site=procedure.site, length=9).pk),
    }
    # Each request is rolled back, so its files have to stay as well.
    monkeypatch.setattr(transaction, "on_commit", lambda action, **_: None)
    headers = {"Authorization": f"Bearer {create_token(admin)}", "Tus-Resumable": "1.0.0"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", app, headers=headers)
    operations = [each.ok() for each in schema.get_all_operations()]
    answered = set()

    def send(case):
        with transaction.atomic():
            response = case.call_and_validate(headers=headers, checks=CHECKS)
            transaction.set_rollback(True)
        if response.status_code < 300:
            answered.add(case.operation.label)

    for operation in operations:
        ids = {name: value for name, value in real.items() if f"{{{name}}}" in operation.path}
        if operation.method.upper() == "GET":
            send(operation.Case(path_parameters=ids))
        elif operation.label == "POST /api/v1/procedures/":
            send(operation.Case(body=NEW_PROCEDURE, media_type="application/json"))
        for mode in schemathesis.GenerationMode:
            _try(operation.as_strategy(generation_mode=mode), ids, send)
    reads = {each.label for each in operations if each.method.upper() == "GET"}
    assert reads - answered == set()
    assert "POST /api/v1/procedures/" in answered


def _try(cases, ids, send):
    @given(cases, booleans())
    @settings(
        max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    def run(case, about_real_objects):
        if about_real_objects:
            case.path_parameters = {**(case.path_parameters or {}), **ids}
        send(case)

    with suppress(SkipTest, Unsatisfiable):  # Some operations take no input that could be wrong.
        run()
