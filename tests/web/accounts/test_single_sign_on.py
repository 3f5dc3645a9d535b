import time
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from django.test import Client

from colonoq_web.accounts.models import AccessEntry, Identity, User
from colonoq_web.accounts.sign_in import needs_first_admin
from tests.identity_provider import CLIENT_ID, CLIENT_SECRET, OddProvider, new_key, real_provider
from tests.web import factories

VERIFIED = {"email": "Anna@hospital.example", "email_verified": True}
AD_FS = {"upn": "anna@hospital.example", "unique_name": "HOSPITAL\\anna"}

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config")  # in oidc-provider-mock


@pytest.fixture(scope="module")
def running():
    with real_provider() as real, OddProvider() as odd:
        yield real, odd


@pytest.fixture
def provider(running, settings):
    real, _ = running
    settings.OIDC_ISSUER = real.url
    settings.OIDC_RP_CLIENT_ID, settings.OIDC_RP_CLIENT_SECRET = real.register("http://testserver")
    real.know("1", **VERIFIED)
    return real


@pytest.fixture
def odd(running, settings):
    _, odd = running
    settings.OIDC_ISSUER = odd.url
    settings.OIDC_RP_CLIENT_ID, settings.OIDC_RP_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
    odd.reset()
    odd.claims |= VERIFIED
    return odd


@pytest.fixture
def anna():
    user = factories.user("uploader", "North", name="anna")
    user.email = "anna@hospital.example"
    user.save()
    return user


def way_back(browser, sub="1", **query):
    there = browser.get("/sign-in/oidc/", query).url
    browser.asked = dict(parse_qsl(urlsplit(there).query))
    answer = requests.get(there, allow_redirects=False)
    if not answer.is_redirect:  # It shows its form.
        answer = requests.post(there, {"sub": sub}, allow_redirects=False)
    return answer.headers["Location"]


def sign_in(browser=None, **query):
    browser = browser or Client()
    return browser.get(way_back(browser, **query))


def signed_out():
    browser = sign_in().client
    assert browser.post("/sign-out/").url == "/sign-in/"
    return browser


def user_of(response):
    return User.objects.filter(pk=response.client.session.get("_auth_user_id")).first()


@pytest.mark.slow
def test_a_verified_address_ties_an_account_once_and_then_the_subject_counts(provider, anna):
    provider.know("1", **VERIFIED, role="admin", groups=["admin"])
    first = sign_in(next="/videos/")
    assert (first.url, user_of(first), user_of(first).role) == ("/videos/", anna, "uploader")
    provider.know("1", email="married@hospital.example")
    assert user_of(sign_in()) == anna
    provider.know("successor", **VERIFIED)
    assert user_of(sign_in(sub="successor")) is None
    logged = AccessEntry.objects.order_by("pk").values_list("action", "username")
    assert list(logged) == [("signed_in", "anna"), ("signed_in", "anna"), ("sign_in_failed", "")]


@pytest.mark.parametrize("signed", [False, True])
def test_the_address_may_come_from_the_userinfo_of_the_same_subject(odd, anna, signed):
    odd.claims = {"sub": "1"}
    for sub, user in (("2", None), ("1", anna)):
        userinfo = {"sub": sub, **VERIFIED}
        odd.userinfo = odd.signed(userinfo) if signed else userinfo
        assert user_of(sign_in()) == user


def test_userinfo_does_not_vouch_for_the_id_tokens_address(odd, anna):
    odd.claims, odd.userinfo = (
        {"sub": "1", "email": anna.email},
        {"sub": "1", "email_verified": True},
    )
    assert user_of(sign_in()) is None


@pytest.mark.parametrize("userinfo", [{"sub": "1"}, None], ids=["only the subject", "a refusal"])
def test_someone_from_ad_fs_waits_under_their_upn(odd, anna, admin, userinfo):
    odd.claims, odd.userinfo = {"sub": "1", **AD_FS}, userinfo
    assert "no ColonoQ user yet" in sign_in().text
    assert (
        "anna@hospital.example, HOSPITAL\\anna"
        in factories.signed_in(admin).get("/admin/users/").text
    )
    Identity.objects.update(user=anna)
    assert user_of(sign_in()) == anna


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ahead_s", "status"), [(1, 302), (110, 302), (-110, 302), (300, 403), (-300, 403)]
)
def test_the_providers_clock_may_be_two_minutes_off(odd, anna, ahead_s, status):
    browser = signed_out()
    odd.ahead_s = ahead_s
    assert [sign_in(each).status_code for each in (Client(), browser)] == [status] * 2


@pytest.mark.parametrize("verified", [False, "false", None])
def test_an_unverified_address_lets_nobody_in(provider, anna, verified):
    provider.know("1", **VERIFIED | {"email_verified": verified})
    assert user_of(sign_in()) is None
    assert "unverified" in Identity.objects.get(user=None).description


def test_the_same_subject_of_another_issuer_is_someone_else(provider, manager):
    Identity.objects.create(issuer="https://former.example", subject="1", user=manager)
    assert user_of(sign_in()) is None


def test_a_stranger_waits_until_an_admin_gives_them_a_user(provider, admin):
    provider.know("1", name="<b>Anna</b>")
    assert "no ColonoQ user yet" in sign_in().text
    assert list(User.objects.all()) == [admin]
    admins, waiting = factories.signed_in(admin), Identity.objects.get()
    assert "&lt;b&gt;Anna" in admins.get("/admin/users/").text
    form = {"username": "a", "role": "manager", "sites": [factories.site().pk], "is_active": "on"}
    admins.post("/admin/users/new/", form | {"identity": waiting.pk})
    user = user_of(sign_in())
    assert (user.username, user.role) == ("a", "manager")
    admins.post(f"/admin/users/{user.pk}/", form)
    assert user_of(sign_in()) is None


def test_an_inactive_user_is_out_and_stays_out(provider, anna):
    browser = sign_in().client
    assert browser.get("/procedures/").status_code == 200
    anna.is_active = False
    anna.save()
    assert browser.get("/procedures/").status_code == 302
    assert "made inactive" in sign_in().text
    anna.is_active = True
    anna.save()
    assert browser.get("/procedures/").status_code == 302
    assert user_of(sign_in(browser)) == anna


@pytest.mark.parametrize(
    "fault",
    [
        {"iss": "https://other.example"},
        {"aud": "another-client"},
        {"aud": [CLIENT_ID, "another-client"], "azp": "another-client"},
        {"aud": [CLIENT_ID, "another-client"]},
        {"aud": None, "azp": CLIENT_ID},
        {"iat": None},
        {"sub": 1},
        {"nonce": "another"},
        {"nonce": None},
        {"exp": 1},
        {"exp": None},
        {"sub": ""},
    ],
)
def test_a_token_that_is_not_for_this_sign_in_is_refused(odd, anna, fault):
    odd.claims |= fault
    refused = sign_in()
    assert (refused.status_code, user_of(refused), Identity.objects.count()) == (403, None, 0)


def test_any_published_key_may_sign_and_nothing_else(odd, anna):
    rsa, elliptic = odd.keys.values()
    for odd.signed_with, status in (
        ((rsa, "RS256", {}), 302),
        ((elliptic, "ES256", {"kid": "ES256"}), 302),
        ((new_key(), "RS256", {"kid": "RS256"}), 403),
        ((CLIENT_SECRET * 2, "HS256", {}), 403),
        ((None, "none", {}), 403),
    ):
        assert sign_in().status_code == status


def test_a_token_for_several_clients_counts_if_it_was_issued_to_us(odd, anna):
    odd.claims |= {"aud": [CLIENT_ID, "the project"], "azp": CLIENT_ID}
    assert user_of(sign_in()) == anna


def test_a_wrong_secret_is_the_providers_refusal(provider, anna, settings):
    settings.OIDC_RP_CLIENT_SECRET = "outdated"
    assert sign_in().status_code == 502


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(provider, anna):
    browser, other = Client(), Client()
    back, _ = way_back(browser), way_back(other)
    assert [each.get(back).status_code for each in (other, Client(), browser, browser)] == [
        403,
        403,
        302,
        403,
    ]


def test_it_leads_on_to_no_other_host(provider, anna):
    assert sign_in(next="https://elsewhere.example/").url == "/"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ago_s", "said"), [(30, "an earlier sign-in"), (None, "Close the browser")]
)
def test_after_a_sign_out_the_provider_must_have_asked_again(provider, anna, ago_s, said):
    browser = signed_out()
    assert (browser.asked["max_age"], "prompt" in browser.asked) == ("1800", False)
    if ago_s:
        provider.know("1", auth_time=int(time.time()) - ago_s)
    refused = sign_in(browser)
    assert (browser.asked["prompt"], user_of(refused), said in refused.text) == (
        "login",
        None,
        True,
    )
    provider.know("1", auth_time=int(time.time()))
    assert user_of(sign_in(browser)) == anna


def test_a_check_older_than_the_idle_time_is_asked_for_again(provider, anna):
    provider.know("1", **VERIFIED, auth_time=int(time.time()) - 1700)
    assert user_of(sign_in()) == anna
    provider.know("1", auth_time=int(time.time()) - 1830)
    refused = sign_in()
    assert user_of(refused) is None
    way_back(refused.client)
    assert refused.client.asked["prompt"] == "login"


def test_a_backdated_token_does_not_make_an_old_check_new(odd, anna):
    browser = signed_out()
    odd.claims |= dict.fromkeys(("iat", "auth_time"), int(time.time()) - 300)
    assert user_of(sign_in(browser)) is None


def test_only_an_admin_keeps_a_password_for_when_the_provider_is_down(odd, anna):
    anna.set_password("her old password")
    anna.save()
    sign_in()
    odd.is_down = True
    assert sign_in().status_code == 502
    form = {"username": "anna", "password": "her old password"}
    assert "with your hospital account" in Client().post("/sign-in/", form).text
    User.objects.update(role="admin")
    assert Client().post("/sign-in/", form).url == "/"


def test_an_admin_without_a_password_closes_the_setup_link(provider, anna):
    anna.role = "admin"
    anna.set_unusable_password()
    anna.save()
    assert needs_first_admin()
    sign_in()
    assert not needs_first_admin()


def test_without_a_provider_there_is_no_trace_of_it():
    assert "hospital account" not in Client().get("/sign-in/").text
    assert Client().get("/sign-in/oidc/").status_code == 404
