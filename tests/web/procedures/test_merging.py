import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from colonoq_web.procedures.directory import merge_physicians
from colonoq_web.procedures.models import Physician, PhysicianAlias, Procedure
from tests.web import factories
from tests.web.importing.tables import BASIC, imported


@pytest.fixture
def kept():
    return factories.procedure(by="Dr A").physician


@pytest.fixture
def merged():
    return factories.procedure(by="Dr. A").physician


def merge(client, kept, merged, **fields):
    return client.post(f"/physicians/{kept.pk}/merge/", {"other": merged.pk, **fields})


def link(physician):
    physician.user = factories.user("physician", "North")
    physician.save()
    return physician.user


def test_a_merged_spelling_stays_merged_everywhere(manager, pages, api, kept, merged):
    merged.aliases.create(name="A, Dr")
    assert merge(pages, kept, merged).status_code == 302
    imported(manager, f'{BASIC}\n1,North,DR. A,2025-03-14\n2,North,"A, Dr",2025-03-14')
    fields = {"site": "North", "physician": "Dr. A", "performed_on": "2025-03-14"}
    pages.post("/procedures/new/", {"reference": "3", **fields})
    api.post("/api/v1/procedures/", {"reference": "4", **fields}, "application/json")
    assert Physician.objects.get() == kept
    assert kept.procedures.count() == 6
    for name, count in (("dr. a", 6), ("Dr A", 6), ("Dr Z", 0)):
        assert len(api.get("/api/v1/procedures/", {"physician": name}).json()["results"]) == count


def test_a_manager_needs_all_sites_of_both(manager, admin, pages, kept, merged):
    factories.procedure(at="South", by=merged)
    assert "not yours" in merge(pages, kept, merged).text
    with pytest.raises(PermissionDenied):
        merge_physicians(user=manager, merged=kept, kept=merged)
    merge_physicians(user=admin, merged=merged, kept=kept)
    assert kept.procedures.count() == 3


@pytest.mark.parametrize("whose", ["kept", "merged"])
def test_a_user_gains_procedures_only_by_agreement(pages, kept, merged, whose):
    user = link(kept if whose == "kept" else merged)
    assert "Confirm that the user" in merge(pages, kept, merged).text
    assert Procedure.objects.visible_to(user).count() == 1
    merge(pages, kept, merged, agreed_user=user.pk)
    assert Procedure.objects.visible_to(user).count() == 2


def test_two_users_physicians_are_not_merged(pages, kept, merged):
    link(kept)
    assert "each have a user" in merge(pages, kept, merged, agreed_user=link(merged).pk).text
    assert Physician.objects.count() == 2


def test_a_physician_is_not_merged_into_themselves(admin, kept):
    with pytest.raises(ValidationError):
        merge_physicians(user=admin, merged=kept, kept=kept)


def test_renaming_keeps_the_former_name_until_it_is_forgotten(admin, kept):
    client, url = factories.signed_in(admin), f"/admin/physicians/{kept.pk}/"
    client.post(url, {"name": "Dr Z"})
    assert Physician.objects.named("Dr A") == kept
    client.post(url, {"name": "Dr A"})
    alias = PhysicianAlias.objects.get()
    assert alias.name == "Dr Z"
    client.post(url, {"name": "Dr A", "forget": alias.pk})
    assert Physician.objects.named("Dr Z") is None


def test_no_name_is_both_a_physician_and_an_alias(admin, kept, merged):
    kept.aliases.create(name="Dr Z")
    answer = factories.signed_in(admin).post("/admin/physicians/new/", {"name": "dr z"})
    assert "another spelling of Dr A" in answer.text
    with pytest.raises(ValidationError):
        Physician.objects.create(name="Dr Z")
    with pytest.raises(ValidationError):
        kept.aliases.create(name=merged.name)


def test_a_merge_keeps_the_identifier_and_refuses_two(pages, kept, merged):
    for physician, identifier in ((kept, "111"), (merged, "222")):
        physician.identifier = identifier
        physician.save()
    assert "different identifiers" in merge(pages, kept, merged).text
    Physician.objects.filter(pk=kept.pk).update(identifier="")
    assert merge(pages, kept, merged).status_code == 302
    assert Physician.objects.get().identifier == "222"
