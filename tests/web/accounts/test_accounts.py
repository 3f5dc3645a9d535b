import re
from datetime import timedelta

import pytest
from django.core import signing
from django.core.management import call_command
from django.db import IntegrityError, connection
from django.db.migrations.executor import MigrationExecutor
from django.test import Client
from django.utils import timezone
from knox.models import AuthToken

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.sign_in import password_path, setup_path
from colonoq_web.cli import accounts as commands
from colonoq_web.procedures.models import Physician
from tests.web import factories

PASSWORD = "correct horse battery"


def secret_on(response):
    return re.search(r'id="secret"[^>]*>([^<]+)<', response.text)[1]


def test_only_the_signed_link_creates_the_first_admin_and_only_once():
    form = {"username": "first", "password1": PASSWORD, "password2": PASSWORD}
    forged = signing.dumps("", salt="first-admin", key="another installation")
    assert Client().post(f"/setup/{forged}/", form).status_code == 404
    assert (
        Client().post(setup_path(), {**form, "password1": "a", "password2": "a"}).status_code == 200
    )
    assert Client().post(setup_path(), form).status_code == 302
    assert Client().post(setup_path(), {**form, "username": "second"}).status_code == 404
    assert list(User.objects.values_list("username", "role")) == [("first", "admin")]


def test_an_admin_adds_a_physicians_user_who_chooses_a_password_once(admin):
    own, other = factories.procedure(reference="OWN"), factories.procedure(by="Dr B")
    form = {"username": "a", "role": "physician", "sites": [own.site_id], "is_active": "on"}
    admins = factories.signed_in(admin)
    assert "Choose the physician" in admins.post("/admin/users/new/", form).text
    link = secret_on(admins.post("/admin/users/new/", {**form, "physician": own.physician_id}))
    visitor = Client()
    visitor.post(visitor.get(link).url, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert "has been used" in Client().get(link, follow=True).text
    assert visitor.post("/sign-in/", {"username": "a", "password": PASSWORD}).url == "/"
    assert visitor.get("/").url == f"/physicians/{own.physician_id}/"
    listed = visitor.get("/procedures/").text
    assert ("OWN" in listed, other.reference in listed) == (True, False)


def works(link):
    return "has been used" not in Client().get(link, follow=True).text


def still_in(browser, holder, link):
    return [
        *(each.get("/api/v1/procedures/").status_code == 200 for each in (browser, holder)),
        works(link),
    ]


def ways_in(user):
    return factories.signed_in(user), factories.with_token(user), password_path(user)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr(commands, "start_django", lambda: None)
    return commands


def test_becoming_active_again_revives_nothing(admin, manager):
    admins, earlier = factories.signed_in(admin), ways_in(manager)
    url = f"/admin/users/{manager.pk}/"
    form = {"username": manager.username, "role": "uploader", "sites": [factories.site().pk]}
    admins.post(url, form | {"is_active": "on"})
    assert still_in(*earlier) == [True] * 3
    admins.post(url, form)
    admins.post(url, form | {"is_active": "on"})
    assert still_in(*earlier) == [False] * 3
    manager.save()  # as it was read before all that
    assert still_in(*earlier) == [False] * 3
    assert still_in(*ways_in(manager)) == [True] * 3


def test_only_the_newest_password_link_works_and_it_signs_nobody_out(
    admin, manager, pages, command, capsys
):
    admins, visitor = factories.signed_in(admin), Client()
    links = [secret_on(admins.post(f"/admin/users/{manager.pk}/password-link/")) for _ in range(2)]
    opened = visitor.get(links[1]).url
    assert [*map(works, links)] == [False, True]
    command.passwd(manager.username)
    links.append(re.search(r"/password/\S+", capsys.readouterr().out)[0])
    assert [*map(works, links)] == [False, False, True]
    form = {"new_password1": PASSWORD, "new_password2": PASSWORD}
    assert "has been used" in visitor.post(opened, form).text
    assert pages.get("/procedures/").status_code == 200


def test_a_name_is_taken_in_every_letter_case(admin, manager, command, capsys):
    taken, admins = factories.user("admin", name="Åsa"), factories.signed_in(admin)
    form = {"username": "åSA", "role": "admin", "is_active": "on"}
    for url in ("/admin/users/new/", f"/admin/users/{manager.pk}/"):
        assert "already a user Åsa" in admins.post(url, form).text
    with pytest.raises(SystemExit):
        command.adduser("ÅSA", role="admin")
    assert "already a user Åsa" in capsys.readouterr().err
    with pytest.raises(IntegrityError):  # as when two requests add it at once
        factories.user("admin", name="åsa")
    assert admins.post(f"/admin/users/{taken.pk}/", form).status_code == 302
    command.token("Åsa")
    assert AuthToken.objects.get().user == taken


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_the_upgrade_keeps_namesakes_apart_and_the_inactive_out(admin, manager, command, capsys):
    of_active, of_inactive = ways_in(admin), ways_in(manager)
    annas = [factories.user("admin", name=name) for name in ("Anna", "to be anna")]
    for number, user in enumerate(annas):
        user.set_password(f"password {number}")
        user.save()
    before = ("accounts", "0003_sent_forms")
    old = MigrationExecutor(connection).migrate([before]).apps.get_model("accounts", "User").objects
    old.filter(pk=annas[1].pk).update(username="anna")
    old.filter(pk=manager.pk).update(is_active=False)
    call_command("migrate", verbosity=0)
    User.objects.update(is_active=True)
    assert still_in(*of_active)[:2] == [True] * 2
    assert still_in(*of_inactive)[:2] == [False] * 2

    def signs_in(name, number):
        browser = Client()
        browser.post("/sign-in/", {"username": name, "password": f"password {number}"})
        return browser.session.get("_auth_user_id")

    tried = [signs_in(name, number) for name in ("Anna", "anna", "ANNA") for number in (0, 1)]
    assert tried == [str(annas[0].pk), None, None, str(annas[1].pk), None, None]
    for _ in range(5):  # Her own sign-ins buy no more tries at her namesake's password.
        assert (signs_in("Anna", 1), signs_in("anna", 1)) == (None, str(annas[1].pk))
    assert signs_in("Anna", 0) is None
    with pytest.raises(SystemExit):
        command.token("ANNA")
    assert "exactly" in capsys.readouterr().err
    form = {"username": "anna", "role": "admin", "is_active": "on"}
    assert of_active[0].post(f"/admin/users/{annas[1].pk}/", form).status_code == 302
    of_active[0].post(f"/admin/users/{annas[0].pk}/", form | {"username": "Anna B"})
    assert signs_in("ANNA", 1) == str(annas[1].pk)


def test_an_admin_cannot_lock_themselves_out(admin):
    form = {"username": admin.username, "role": "admin"}
    assert (
        "lock yourself" in factories.signed_in(admin).post(f"/admin/users/{admin.pk}/", form).text
    )


def test_a_token_is_shown_once_and_can_be_revoked(admin, manager):
    admins = factories.signed_in(admin)
    token = secret_on(admins.post("/admin/tokens/", {"user": manager.pk}))
    holder = Client(headers={"Authorization": f"Bearer {token}"})
    assert holder.get("/api/v1/sites/").json()["results"][0]["name"] == "North"
    listed = admins.get("/admin/tokens/").text
    assert token not in listed
    admins.post(re.search(r'action="([^"]+/revoke/)"', listed)[1])
    assert holder.get("/api/v1/sites/").status_code == 401


def test_a_token_is_stored_as_a_hash_and_expires_when_chosen(admin, manager):
    admins = factories.signed_in(admin)
    assert "than or equal to 730" in admins.post("/admin/tokens/", {"days": 731}).text
    token = secret_on(admins.post("/admin/tokens/", {"user": manager.pk, "days": 7}))
    assert token[20:] not in str(list(AuthToken.objects.values()))
    assert (AuthToken.objects.get().expiry - timezone.now()).days == 6
    AuthToken.objects.update(expiry=timezone.now() - timedelta(seconds=1))
    assert "Expired" in admins.get("/admin/tokens/").text
    holder = Client(headers={"Authorization": f"Bearer {token}"})
    assert holder.get("/api/v1/sites/").status_code == 401


def test_sites_and_physicians_keep_unique_names_and_their_procedures(admin):
    procedure, admins = factories.procedure(), factories.signed_in(admin)
    assert "of this name exists" in admins.post("/admin/sites/new/", {"name": "north "}).text
    admins.post(f"/admin/sites/{procedure.site_id}/delete/")
    admins.post(f"/admin/physicians/{procedure.physician_id}/delete/")
    admins.post(f"/admin/sites/{procedure.site_id}/", {"name": "Nord"})
    assert (Site.objects.get().name, Physician.objects.get().name) == ("Nord", "Dr A")


def test_a_signed_in_browser_needs_the_csrf_token_to_write(manager):
    procedure, browser = factories.procedure(), Client(enforce_csrf_checks=True)
    browser.force_login(manager)
    assert browser.delete(f"/api/v1/procedures/{procedure.pk}/").status_code == 403
    assert browser.post(f"/procedures/{procedure.pk}/delete/").status_code == 403


def test_the_migrations_describe_the_models(capsys):
    call_command("makemigrations", check=True, dry_run=True)
    assert "No changes" in capsys.readouterr().out
