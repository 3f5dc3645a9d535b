"""The one error shape, and the rate limit."""

from datetime import timedelta

import pytest
from django.db import OperationalError
from django.db.models import F
from django.test import Client

from colonoq_web.accounts.models import AccessEntry, RequestCount
from colonoq_web.api import procedures
from tests.web import factories

URL = "/api/v1/procedures/"


def assert_error(response, status):
    assert (response.status_code, response["Content-Type"]) == (status, "application/json")
    body = response.json()
    assert (type(body.pop("detail")), type(body.pop("errors")), body) == (str, dict, {})
    assert int(response["Content-Length"]) == len(response.content)


@pytest.mark.parametrize(
    ("method", "url", "sent", "status"),
    [
        ("POST", URL, {"data": "{", "content_type": "application/json"}, 400),
        ("POST", URL, {"data": "[]", "content_type": "application/json"}, 400),
        ("POST", URL, {"data": "[" * 100_000, "content_type": "application/json"}, 400),
        ("GET", URL + "?site=%00", {}, 400),
        ("GET", URL, {"HTTP_HOST": "other.example"}, 400),
        ("GET", URL, {"HTTP_AUTHORIZATION": "Bearer \xff\0"}, 401),
        ("GET", "/api/v1/schema/", {"HTTP_AUTHORIZATION": ""}, 401),
        ("GET", "/api/v1/docs/", {"HTTP_AUTHORIZATION": ""}, 401),
        ("GET", "/api/v2/", {}, 404),
        ("GET", URL + "9" * 30 + "/fhir/", {}, 404),
        ("GET", URL + "?updated_since=2026-01-01&cursor=x", {}, 404),
        ("PUT", URL, {}, 405),
        ("GET", URL, {"HTTP_ACCEPT": "text/csv"}, 406),
        ("POST", URL, {"data": "x", "content_type": "text/plain"}, 415),
    ],
    ids=lambda value: str(value)[:40],
)
def test_every_refusal_has_the_one_shape(api, method, url, sent, status):
    assert_error(api.generic(method, url, **sent), status)


@pytest.mark.parametrize(("fault", "status"), [(KeyError, 500), (OperationalError, 503)])
def test_so_has_a_fault_of_the_server(api, monkeypatch, fault, status):
    def fail(_):
        raise fault("a secret")

    monkeypatch.setattr(procedures, "_visible", fail)
    api.raise_request_exception = False
    response = api.get(URL)
    assert_error(response, status)
    assert ("secret" in response.text, "Retry-After" in response) == (False, status == 503)


def test_the_limit_is_a_users_whatever_the_token_and_ends_with_the_minute(api, manager, settings):
    settings.API_REQUESTS_PER_MINUTE = 3
    second = factories.with_token(manager)
    for _ in range(2):
        assert [each.get(URL).status_code for each in (api, second) * 2] == [200, 200, 200, 429]
        refused = api.get(URL)
        assert_error(refused, 429)
        assert 1 <= int(refused["Retry-After"]) <= 60
        RequestCount.objects.update(since=F("since") - timedelta(minutes=1))
    assert AccessEntry.objects.filter(status=429).count() == 2  # one for each token


def test_the_limit_spares_other_users_the_pages_and_uploads(api, pages, admin, settings):
    settings.API_REQUESTS_PER_MINUTE = 1
    videos = f"{URL}{factories.procedure().pk}/videos/"
    assert [api.get(videos).status_code for _ in range(2)] == [200, 429]
    assert [each.get(URL).status_code for each in (pages, pages, factories.with_token(admin))] == [
        200
    ] * 3
    assert (api.post(videos).status_code, api.options("/api/v1/uploads/").status_code) == (400, 204)
    assert Client().get(URL).status_code == 401
