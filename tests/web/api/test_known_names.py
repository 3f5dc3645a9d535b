"""No filter or field is dropped in silence."""

import uuid

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from colonoq_web.api import urls
from colonoq_web.procedures.models import Procedure, Video
from tests.web import factories

URL = "/api/v1/procedures/"
JSON = "application/json"
BASIC = {"reference": "007", "site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}


def refused(response):
    assert response.status_code == 400
    return response.json()["errors"]


def test_every_route_names_what_it_does_not_know(admin):
    api = factories.with_token(admin)
    for route in urls.urlpatterns:
        ids = {name: uuid.uuid4() if "upload" in name else 1 for name in route.pattern.converters}
        url = reverse(f"api:{route.name}", kwargs=ids)
        for method in set(route.callback.cls().allowed_methods) - {"OPTIONS", "HEAD"}:
            assert list(refused(api.generic(method, url + "?colour="))) == ["colour"], (method, url)
            if (method, route.name) == ("PATCH", "upload"):
                continue
            if route.name == "videos":
                response = api.post(url, {"colour": 1})
            else:
                response = api.generic(method, url, '{"colour": 1}', JSON)
            assert list(refused(response)) == ["colour"], (method, url)


def test_the_likely_name_is_offered_and_nothing_is_stored(api):
    errors = refused(api.post(URL, {**BASIC, "polyp_count": 2, "Age": 60}, JSON))
    assert [text.split(". ")[1] for [text] in errors.values()] == [
        "Did you mean polyps?",
        "Did you mean age?",
    ]
    assert list(refused(api.post(URL, {**BASIC, "polyp_count": 2}))) == ["polyp_count"]
    assert not Procedure.objects.exists()
    assert "Did you mean physician?" in api.get(URL, {"physcian": "Dr A"}).json()["detail"]


def test_a_video_that_comes_with_an_unknown_field_leaves_no_file(api, settings):
    sent = {"file": SimpleUploadedFile("a.mp4", b"x"), "position": 1}
    assert list(refused(api.post(f"{URL}{factories.procedure().pk}/videos/", sent))) == ["position"]
    assert not Video.objects.exists()
    assert not any(settings.FILE_UPLOAD_TEMP_DIR.iterdir())


def test_a_filter_with_two_values_would_lose_one(api):
    assert list(refused(api.get(f"{URL}?site=North&site=South"))) == ["site"]
    assert api.get(f"{URL}?site=North&site=North").status_code == 200


def test_what_was_fetched_can_be_sent_back(api):
    url = f"{URL}{factories.procedure('GG', polyps=1).pk}/"
    changed = api.patch(url, {**api.get(url).json(), "polyps": 3}, JSON).json()
    assert (changed["polyps"], changed["status"]) == (3, "scored")
    assert api.post(URL, {**changed, "reference": "copy"}, JSON).json()["status"] == "no_video"
    mark = api.post(url + "marks/", {"kind": "polyp", "start_s": 0, "end_s": 1}, JSON).json()
    assert api.post(url + "marks/", {**mark, "kind": "treatment"}, JSON).status_code == 201


@pytest.mark.parametrize(
    "address",
    [
        "procedures/?format=json&page_size=1&site=&from=2026-01-01",
        "comparison/?x=q_offline&y=ppc&site=North&profile=&to=2026-12-31",
        "fhir/code-system/?format=fhir",
        "schema/?format=json",
        "docs/?script=",
    ],
)
def test_known_filters_pass(api, address):
    assert api.get(f"/api/v1/{address}").status_code == 200


@pytest.mark.parametrize("depth", [30, 900, 100_000])
@pytest.mark.parametrize("field", ["sex", "score"])
def test_deep_nesting_is_refused_in_any_field(api, field, depth):
    body = f'{{"{field}": {"[" * depth}{"]" * depth}}}'
    response = api.patch(f"{URL}{factories.procedure().pk}/", body, JSON)
    assert response.status_code == 400
    assert "nested too deeply" in response.json()["detail"]


@pytest.mark.parametrize("body", [r'{"sex": "\ud800"}', r'{"\ud800": 1}'])
def test_half_a_character_can_be_quoted_back(api, body):
    assert r"\\ud800" in str(refused(api.patch(f"{URL}{factories.procedure().pk}/", body, JSON)))
