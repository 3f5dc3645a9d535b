"""The pages that need no sign-in, and the one that a sign-in leads to.

To the hospital's OpenID Connect provider, and back.
"""

import logging
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import jwt
import requests
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, BaseUserCreationForm
from django.core.exceptions import SuspiciousOperation, ValidationError
from django.db import DatabaseError, transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse_lazy
from django.views import defaults
from django.views.decorators.http import require_GET, require_http_methods
from mozilla_django_oidc import views as oidc

from colonoq_web.accounts import access_log, middleware, sign_in
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.accounts.sign_in import password_tokens, setup_is_open
from colonoq_web.accounts.single_sign_on import (
    Asked,
    NotFreshError,
    NotLetInError,
    provider_setting,
)
from colonoq_web.analysis.outages import outage_behind, storage_fault_in, storage_outage
from colonoq_web.dashboards.audit_pages.overview import overview
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.private_logs import describe
from colonoq_web.procedures.models import Physician

logger = logging.getLogger(__name__)

JUST_SIGNED_OUT = "just_signed_out"

_View = Callable[[HttpRequest], HttpResponse]
_NOT_CONFIRMED = "Your hospital's sign-in did not confirm who you are. Try again."


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    if outage := storage_outage():
        return HttpResponse(f"{outage}\n", "text/plain", status=503)
    try:
        User.objects.exists()
    except DatabaseError:
        return HttpResponse("The database is not ready.\n", "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, wherever that arose."""
    error = sys.exception()
    cause = outage_behind(error) if error else ""
    return _unavailable(cause) if cause else defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django blames the request for a session that the disk would not take."""
    fault = storage_fault_in(exception)
    return _unavailable(str(fault)) if fault else defaults.bad_request(request, exception)


def _unavailable(cause: str) -> HttpResponse:
    # Without the request, whose user and session are in the database.
    content = render_to_string("503.html", {"cause": cause})
    response = HttpResponse(content, status=503, headers={"Retry-After": "5"})
    vars(response)["data"] = {"detail": cause}  # for the API's shape of an error
    return response


class _FirstAdminForm(BaseUserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ["username"]


@login_not_required
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if not setup_is_open(token):
        raise Http404("This link has been used or has expired.")
    form: Any = _FirstAdminForm(request.POST or None, instance=User(role=Role.ADMIN))
    if form.is_valid():
        with transaction.atomic():
            if not setup_is_open(token):
                raise Http404("This link has just been used.")
            admin = form.save()
            access_log.note("created the first admin", action=Action.CHANGED, user=admin)
        login(request, admin, "django.contrib.auth.backends.ModelBackend")
        return redirect("home")
    context = {"title": "Create the first admin", "form": form, "submit": "Create and sign in"}
    return render(request, "form_page.html", context)


def _has_no_password_here(user: User) -> bool:
    """Whoever the hospital shuts out must be out. Admins keep theirs, for when it is down."""
    return bool(settings.OIDC_ISSUER) and hasattr(user, "identity") and user.role != Role.ADMIN


def note_sign_in(request: HttpRequest, how: str) -> None:
    access_log.note(how, action=Action.SIGNED_IN)
    request.session.pop(JUST_SIGNED_OUT, None)
    request.session.clear_expired()


class _SignInForm(AuthenticationForm):
    def confirm_login_allowed(self, user: Any) -> None:
        super().confirm_login_allowed(user)
        if _has_no_password_here(user):
            raise ValidationError("You sign in with your hospital account, not with a password.")


class SignIn(auth.LoginView):
    template_name = "sign_in.html"
    form_class = _SignInForm

    def get_context_data(self, **more: Any) -> dict[str, Any]:
        return super().get_context_data(single_sign_on=bool(settings.OIDC_ISSUER), **more)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        note_sign_in(self.request, "password")
        return super().form_valid(form)

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # A name that is nobody's is not kept: it may be a password in the wrong field.
        named = User.objects.named(form.cleaned_data.get("username", ""))
        access_log.note("password", action=Action.SIGN_IN_FAILED, user=named or User())
        return super().form_invalid(form)


def locked_out(request: HttpRequest, _response: HttpResponse, _credentials: Any) -> HttpResponse:
    wait_s = int(settings.AXES_COOLOFF_TIME.total_seconds())
    cause = (
        f"There were too many wrong passwords for this user name. Wait {wait_s // 60} minutes, "
        "or ask an admin to unlock it."
    )
    access_log.note("locked")
    response = render(request, "not_signed_in.html", {"cause": cause}, status=429)
    response["Retry-After"] = wait_s
    return response


class SignOut(auth.LogoutView):
    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        access_log.note(action=Action.SIGNED_OUT, user=User.objects.get(pk=request.user.pk))
        response = super().post(request, *args, **kwargs)
        request.session[JUST_SIGNED_OUT] = True
        return response


class ChangePassword(auth.PasswordChangeView):
    template_name = "form_page.html"
    extra_context = {"title": "Change your password", "submit": "Change"}
    success_url = reverse_lazy("home")

    def get(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        if _has_no_password_here(request.user) or not request.user.has_usable_password():
            messages.info(
                request, "You sign in with your hospital account. Change its password there."
            )
            return redirect("home")
        return super().get(request, *args, **kwargs)


class ChoosePassword(auth.PasswordResetConfirmView):
    template_name = "choose_password.html"
    token_generator = password_tokens
    success_url = reverse_lazy("sign-in")

    def form_valid(self, form: Any) -> HttpResponse:
        access_log.note(action=Action.CHANGED, user=form.user)
        response = super().form_valid(form)
        sign_in.unlock(form.user)
        return response


@login_not_required
@require_http_methods(["GET", "POST"])
def session(request: HttpRequest) -> JsonResponse:
    """How long until the idle sign-out. A POST, like any other, puts it off."""
    return JsonResponse({"remaining_s": middleware.remaining_s(request)})


@page(Right.VIEW)
def home(request: SignedInRequest) -> HttpResponseBase:
    if Right.COMPARE in request.user.rights:
        return overview(request)
    if request.user.role == Role.PHYSICIAN and (
        own := Physician.objects.visible_to(request.user).first()
    ):
        return redirect("physician", own.pk)
    return redirect("procedures")


class _Request(oidc.OIDCAuthenticationRequestView):  # type: ignore[misc]
    get_settings = staticmethod(provider_setting)

    def get_extra_params(self, request: HttpRequest) -> dict[str, object]:
        """Or on a shared computer, the provider's own session would let the next person in."""
        again = {"prompt": "login"} if request.session.get(JUST_SIGNED_OUT) else {}
        return {"max_age": settings.SESSION_COOKIE_AGE, **again}


class _Callback(oidc.OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def login_success(self) -> HttpResponse:
        note_sign_in(self.request, "single sign-on")
        response: HttpResponse = super().login_success()
        return response

    def login_failure(self) -> HttpResponse:
        return _refusal(self.request, _NOT_CONFIRMED)


def _refusal(
    request: HttpRequest, cause: str, status: int = 403, user: User | None = None
) -> HttpResponse:
    access_log.note("single sign-on", action=Action.SIGN_IN_FAILED, user=user)
    return render(request, "not_signed_in.html", {"cause": cause}, status=status)


def _step(view: _View) -> _View:
    @wraps(view)
    def explained(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404("Single sign-on is not set up.")
        try:
            return view(request)
        except NotLetInError as error:
            return _refusal(request, str(error), user=error.user)
        except NotFreshError as error:
            request.session[JUST_SIGNED_OUT] = True  # So the next try asks outright.
            return _refusal(request, str(error))
        except (SuspiciousOperation, jwt.PyJWTError) as error:
            # These messages are fixed sentences about the token, and quote nothing personal.
            logger.warning("A single sign-on was refused: %s", error)
            return _refusal(request, _NOT_CONFIRMED)
        except (requests.RequestException, KeyError) as error:
            status = getattr(getattr(error, "response", None), "status_code", "no answer")
            logger.error("The single sign-on provider failed: %s (%s).", describe(error), status)
            cause = (
                "Your hospital's sign-in did not answer as expected. Try again, or tell an admin."
            )
            return _refusal(request, cause, status=502)

    return login_not_required(require_GET(explained))


@_step
def start(request: HttpRequest) -> HttpResponse:
    response: HttpResponse = _Request.as_view()(request)
    # The library adds a second "?" to an endpoint that has a query of its own.
    endpoint = provider_setting("OIDC_OP_AUTHORIZATION_ENDPOINT")
    if "?" in endpoint:
        response["Location"] = response["Location"].replace(f"{endpoint}?", f"{endpoint}&", 1)
    return response


@_step
def finish(request: HttpRequest) -> HttpResponse:
    if "error" in request.GET:  # The library would sign out whoever follows such a link.
        return _refusal(request, _NOT_CONFIRMED)
    if begun := request.session.get("oidc_states", {}).get(request.GET.get("state")):
        anew = JUST_SIGNED_OUT in request.session
        vars(request)["sign_in_asked"] = Asked(begun["added_on"], anew)
    response: HttpResponse = _Callback.as_view()(request)
    return response
