"""Signing in and out, by password or through the hospital's OpenID Connect provider."""

import logging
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
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.views.decorators.http import require_GET, require_http_methods
from mozilla_django_oidc import views as oidc

from colonoq_web.accounts import access_log, middleware, sign_in
from colonoq_web.accounts.middleware import Handler
from colonoq_web.accounts.models import Action, User
from colonoq_web.accounts.roles import Role
from colonoq_web.accounts.single_sign_on import (
    Asked,
    NotFreshError,
    NotLetInError,
    provider_setting,
)
from colonoq_web.private_logs import describe

logger = logging.getLogger(__name__)

# A key in the session. With it, single sign-on makes the provider ask for the password again.
_JUST_SIGNED_OUT = "just_signed_out"
_NOT_CONFIRMED = "Your hospital's sign-in did not confirm who you are. Try again."


class _FirstAdminForm(BaseUserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ["username"]


@login_not_required
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if not sign_in.setup_is_open(token):
        raise Http404("This link has been used or has expired.")
    form: Any = _FirstAdminForm(request.POST or None, instance=User(role=Role.ADMIN))
    if form.is_valid():
        with transaction.atomic():
            if not sign_in.setup_is_open(token):
                raise Http404("This link has just been used.")
            admin = form.save()
            access_log.note("created the first admin", action=Action.CHANGED, user=admin)
        login(request, admin, "django.contrib.auth.backends.ModelBackend")
        return redirect("home")
    context = {"title": "Create the first admin", "form": form, "submit": "Create and sign in"}
    return render(request, "form_page.html", context)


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
        _note_sign_in(self.request, "password")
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
        request.session[_JUST_SIGNED_OUT] = True
        return response


@login_not_required
@require_http_methods(["GET", "POST"])
def session(request: HttpRequest) -> JsonResponse:
    """How long until the idle sign-out. A POST, like any other, puts it off."""
    return JsonResponse({"remaining_s": middleware.remaining_s(request)})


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
    token_generator = sign_in.password_tokens
    success_url = reverse_lazy("sign-in")

    def form_valid(self, form: Any) -> HttpResponse:
        access_log.note(action=Action.CHANGED, user=form.user)
        response = super().form_valid(form)
        sign_in.unlock(form.user)
        return response


def _has_no_password_here(user: User) -> bool:
    """Whoever the hospital locks out must stay out. Admins keep a password, for outages."""
    return bool(settings.OIDC_ISSUER) and hasattr(user, "identity") and user.role != Role.ADMIN


def _note_sign_in(request: HttpRequest, how: str) -> None:
    access_log.note(how, action=Action.SIGNED_IN)
    request.session.pop(_JUST_SIGNED_OUT, None)
    request.session.clear_expired()


# Single sign-on: to the provider, and back.


def _single_sign_on_step(view: Handler) -> Handler:
    """Turns whatever can go wrong in the view into a page that explains it."""

    @wraps(view)
    def explained(request: HttpRequest) -> HttpResponseBase:
        if not settings.OIDC_ISSUER:
            raise Http404("Single sign-on is not set up.")
        try:
            return view(request)
        except NotLetInError as error:
            return _refusal(request, str(error), user=error.user)
        except NotFreshError as error:
            request.session[_JUST_SIGNED_OUT] = True  # So the next try asks outright.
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


@_single_sign_on_step
def start_single_sign_on(request: HttpRequest) -> HttpResponse:
    response: HttpResponse = _ToProvider.as_view()(request)
    # The library adds a second "?" to an endpoint that has a query of its own.
    endpoint = provider_setting("OIDC_OP_AUTHORIZATION_ENDPOINT")
    if "?" in endpoint:
        response["Location"] = response["Location"].replace(f"{endpoint}?", f"{endpoint}&", 1)
    return response


@_single_sign_on_step
def finish_single_sign_on(request: HttpRequest) -> HttpResponse:
    if "error" in request.GET:  # The library would sign out whoever follows such a link.
        return _refusal(request, _NOT_CONFIRMED)
    if begun := request.session.get("oidc_states", {}).get(request.GET.get("state")):
        anew = _JUST_SIGNED_OUT in request.session
        vars(request)["sign_in_asked"] = Asked(begun["added_on"], anew)
    response: HttpResponse = _FromProvider.as_view()(request)
    return response


class _ToProvider(oidc.OIDCAuthenticationRequestView):  # type: ignore[misc]
    get_settings = staticmethod(provider_setting)

    def get_extra_params(self, request: HttpRequest) -> dict[str, object]:
        """Or on a shared computer, the provider's own session would let the next person in."""
        again = {"prompt": "login"} if request.session.get(_JUST_SIGNED_OUT) else {}
        return {"max_age": settings.SESSION_COOKIE_AGE, **again}


class _FromProvider(oidc.OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def login_success(self) -> HttpResponse:
        _note_sign_in(self.request, "single sign-on")
        response: HttpResponse = super().login_success()
        return response

    def login_failure(self) -> HttpResponse:
        return _refusal(self.request, _NOT_CONFIRMED)


def _refusal(
    request: HttpRequest, cause: str, status: int = 403, user: User | None = None
) -> HttpResponse:
    access_log.note("single sign-on", action=Action.SIGN_IN_FAILED, user=user)
    return render(request, "not_signed_in.html", {"cause": cause}, status=status)
