import pytest

from colonoq_web.procedures.models import Physician
from tests.web import factories
from tests.web.api.test_batch import LIST, outcomes, row, send


def post(client, reference, name, identifier):
    fields = row(reference, physician=name, physician_identifier=identifier)
    return client.post(
        LIST, {key: value for key, value in fields.items() if value}, "application/json"
    )


def identifiers():
    return dict(Physician.objects.values_list("name", "identifier"))


def test_the_identifier_goes_before_the_name(api):
    post(api, "1", "Dr Ada Ode", "GMC 701 2345")
    post(api, "2", "Dr B", None)
    for reference, name in enumerate([None, "Ada Married", "Dr B"], 3):
        made = post(api, str(reference), name, "7012345").json()
        assert (made["physician"], made["physician_identifier"]) == ("Dr Ada Ode", "7012345")
    listed = api.get("/api/v1/physicians/").json()["results"]
    assert {each["name"]: each["identifier"] for each in listed} == {
        "Dr Ada Ode": "7012345",
        "Dr B": None,
    }
    bundle = api.get(f"{LIST}{made['id']}/fhir/").json()
    [extension] = bundle["entry"][0]["resource"]["performer"][0]["actor"]["extension"]
    assert extension["valueIdentifier"]["value"] == "7012345"


@pytest.mark.parametrize(
    ("name", "identifier", "wrong"),
    [
        ("Dr A", "999", "physician_identifier"),
        ("Dr B", "111", "physician_identifier"),
        (None, "999", "physician_identifier"),
        ("Dr C", "9" * 31, "physician_identifier"),
        (None, None, "physician"),
        (None, "N/A", "physician"),
    ],
)
def test_what_is_in_doubt_is_refused(api, name, identifier, wrong):
    post(api, "1", "Dr A", "111")
    post(api, "2", "Dr B", "222")
    assert list(post(api, "3", name, identifier).json()["errors"]) == [wrong]
    assert identifiers() == {"Dr A": "111", "Dr B": "222"}


def test_namesakes_are_told_apart_and_placeholders_join_nobody(api):
    post(api, "1", "Dr Ode", "111")
    post(api, "2", "Dr Ode (junior)", "222")
    assert post(api, "3", "Dr Ode", "222").json()["physician"] == "Dr Ode (junior)"
    for name in ("Dr X", "Dr Y"):
        assert post(api, name, name, "0000000").json()["physician"] == name


def test_only_a_manager_of_all_their_sites_gives_a_physician_an_identifier(api, admin):
    first = factories.procedure()
    uploader = factories.with_token(factories.user("uploader", "North"))
    assert post(uploader, "1", "Dr A", "111").json()["physician_identifier"] is None
    two_people = [row(each, physician_identifier=each) for each in ("111", "222")]
    assert list(send(uploader, *two_people).json()["errors"]) == [
        "procedures[1].physician_identifier"
    ]
    factories.procedure(at="South")
    assert post(api, "2", "Dr A", "111").json()["physician_identifier"] is None
    since = api.get(LIST, {"updated_since": "2000-01-01T00:00Z"}).json()["next_updated_since"]
    assert outcomes(send(factories.with_token(admin), two_people[0])) == ["created"]
    changed = {e["id"]: e for e in api.get(LIST, {"updated_since": since}).json()["results"]}
    assert changed[first.pk]["physician_identifier"] == "111"


def test_another_sites_physician_is_neither_used_nor_named(api, admin):
    elsewhere = row(site="South", physician="Dr Secret", physician_identifier="111")
    outcomes(send(factories.with_token(admin), elsewhere))
    for name in (None, "Dr New"):
        answer = post(api, "1", name, "111")
        assert (answer.status_code, "Secret" in answer.text) == (400, False)


def test_a_fetched_identifier_does_not_undo_a_new_name_in_silence(api):
    made = post(api, "1", "Dr A", "111").json()
    post(api, "2", "Dr B", None)
    address, edited = f"{LIST}{made['id']}/", made | {"physician": "Dr B"}
    assert api.patch(address, edited, "application/json").status_code == 400
    edited["physician_identifier"] = None
    assert api.patch(address, edited, "application/json").json()["physician"] == "Dr B"


def test_an_admin_enters_it_once(admin):
    pages = factories.signed_in(admin)
    address = "/admin/physicians/new/"
    assert pages.post(address, {"name": "Dr A", "identifier": "npi 123"}).status_code == 302
    assert "Another physician" in pages.post(address, {"name": "B", "identifier": "123"}).text
    assert "placeholder" in pages.post(address, {"name": "B", "identifier": "n/a"}).text
    assert "<td>123</td>" in pages.get("/admin/physicians/").text
