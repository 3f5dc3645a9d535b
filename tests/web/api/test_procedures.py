import pytest
from django.core.management import call_command

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.models import Physician, Procedure
from tests.web import factories

URL = "/api/v1/procedures/"
BASIC = {"reference": "007", "site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}


def post(client, **changes):
    return client.post(URL, {**BASIC, **changes}, "application/json")


def test_what_is_not_sent_is_unknown(api):
    made = post(api).json()
    assert made.items() >= BASIC.items()
    assert (made["status"], made["score"]) == ("no_video", None)
    assert [made[key] for key in ("polyps", "adenomas", "sex", "cecum_reached")] == [None] * 4
    assert api.get(f"{URL}{made['id']}/").json() == made


def test_a_form_post_leaves_the_cecum_unknown_too(api):
    assert api.post(URL, BASIC).json()["cecum_reached"] is None


def test_names_match_whatever_their_case_and_spacing(api):
    post(api)
    again = post(api, reference="8", site=" NORTH", physician="dr  a").json()
    assert (again["site"], again["physician"], Physician.objects.count()) == ("North", "Dr A", 1)


def test_who_may_create_a_site_or_a_physician(api, admin):
    uploader = factories.with_token(factories.user("uploader", "North"))
    assert list(post(uploader).json()["errors"]) == ["physician"]
    assert list(post(api, site="South").json()["errors"]) == ["site"]
    assert post(factories.with_token(admin), site="South").status_code == 201
    assert post(api, reference="8").status_code == 400, "It may be another Dr A."
    Physician.objects.get().sites.add(factories.site("North"))
    assert post(uploader).status_code == 201


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("polyps", -1),
        ("polyps", 1.5),
        ("adenomas", 3),
        ("bbps", 6.3),
        ("bbps", "NaN"),
        ("withdrawal_min", "inf"),
        ("withdrawal_start_s", "NaN"),
        ("age", 300),
        ("indication", "curiosity"),
        ("performed_on", "2999-01-01"),
        ("performed_on", "0026-03-02"),
        ("reference", ""),
        ("reference", "a\0b"),
    ],
)
def test_a_bad_value_is_named_and_leaves_nothing_behind(admin, field, value):
    response = post(factories.with_token(admin), **{"polyps": 2, field: value})
    assert (response.status_code, list(response.json()["errors"])) == (400, [field])
    assert not any(model.objects.exists() for model in (Site, Physician, Procedure))


def test_a_reference_is_unique_within_its_site_only(admin):
    client = factories.with_token(admin)
    assert [post(client, site=site).status_code for site in ("N", "S", "N")] == [201, 201, 400]
    assert "already has a procedure" in post(client, site="N").json()["detail"]


def test_a_change_touches_only_its_fields_and_rescores(api):
    procedure = factories.procedure("G" * 60, polyps=2, sex="male")
    whole = procedure.score.q_offline
    changed = api.patch(f"{URL}{procedure.pk}/", {"withdrawal_start_s": 20}, "application/json")
    found = changed.json()
    assert (found["polyps"], found["sex"], found["score"]["withdrawal_s"]) == (2, "male", 40)
    assert found["score"]["q_offline"] == pytest.approx(whole * 40 / 60)


def test_lists_are_paged_and_filtered(api):
    factories.procedures(5)
    factories.procedure(reference="late", performed_on="2026-06-01", by="Dr B")
    first = api.get(URL, {"page_size": 4}).json()
    second = api.get(first["next"]).json()
    assert (len(first["results"]), len(second["results"]), second["next"]) == (4, 2, None)
    for query in ({"from": "2026-06-01"}, {"physician": "DR B"}, {"reference": "late"}):
        assert [each["reference"] for each in api.get(URL, query).json()["results"]] == ["late"]


def test_a_procedure_is_looked_up_by_site_and_reference(admin):
    north = factories.procedure(reference="Ü-1")
    south = factories.procedure(at="South", reference="Ü-1")
    factories.procedure(reference="Ü 1")
    client = factories.with_token(admin)

    def found(**query):
        return [each["id"] for each in client.get(URL, query).json()["results"]]

    assert found(reference="Ü-1") == [north.pk, south.pk]
    assert found(site="south", reference="ü-1") == [south.pk]
    assert found(site="North", reference="Ü") == found(physician="Nobody") == []
    assert list(client.get(URL, {"reference": ""}).json()["errors"]) == ["reference"]


def test_deleting_a_procedure_removes_its_files(api):
    procedure = factories.procedure("GG", "GG")
    folders = [video.folder for video in procedure.videos.all()]
    assert api.delete(f"{URL}{procedure.pk}/").status_code == 204
    assert [folder.exists() for folder in folders] == [False, False]


def test_the_timeline_waits_for_the_score(api):
    assert api.get(f"{URL}{factories.procedure().pk}/timeline/").status_code == 409
    found = api.get(f"{URL}{factories.procedure('GO', 'MP').pk}/timeline/").json()
    assert found["t_s"] == found["timeline"]["t_s"] == [0, 1, 2, 3]
    assert found["in_body"] == [True, False, False, True]
    assert (found["q"][1:3], found["cluster"][2]) == ([0, 0], None)


def test_a_deactivated_users_token_stops_working(api, manager):
    manager.is_active = False
    manager.save()
    assert api.get(URL).status_code == 401


def test_the_schema_is_valid_and_complete(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    assert "/api/v1/physicians/" in (tmp_path / "schema.yaml").read_text()


def test_references_that_differ_only_in_case_are_one(api):
    assert [post(api, reference=each).status_code for each in ("Ü-1", "ü-1")] == [201, 400]


def test_a_cursor_that_we_did_not_make_is_not_found(api):
    assert api.get(URL, {"cursor": "cD1hYmM="}).status_code == 404
