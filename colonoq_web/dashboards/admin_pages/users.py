"""Users, their password links and hospital accounts, and API tokens."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from knox.models import AuthToken

from colonoq_web.accounts import access_log, sign_in
from colonoq_web.accounts.models import Action, Identity, User
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.accounts.sign_in import (
    DEFAULT_DAYS,
    MOST_DAYS,
    create_token,
    password_path,
    token_label,
)
from colonoq_web.accounts.single_sign_on import link_identity
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.feedback.mail.schedule import can_be_welcomed, welcome
from colonoq_web.procedures.change_feed import changing_sight_of
from colonoq_web.procedures.directory import link_physician, summary_of
from colonoq_web.procedures.models import Physician

_ROLES = (
    "Admins see and manage everything. Managers audit their sites. Uploaders enter procedures and "
    "add videos. Physicians see their own procedures. Integrations only read scores."
)


class _UserForm(forms.ModelForm):  # type: ignore[type-arg]
    physician = forms.ModelChoiceField(
        Physician.objects.none(),
        required=False,
        help_text="For the physician role: whose procedures this user sees.",
    )
    identity = forms.ModelChoiceField(
        Identity.objects.none(),
        required=False,
        label="Hospital account",
        help_text="Someone who has tried single sign-on. They will sign in as this user.",
    )

    class Meta:
        model = User
        fields = ["username", "role", "sites", "physician", "email", "identity", "is_active"]
        widgets = {"sites": forms.CheckboxSelectMultiple}
        help_texts = {
            "role": _ROLES,
            "email": "For their link and their regular messages, if mail is set up.",
            "is_active": "Untick to end their sign-ins, tokens and password link for good.",
        }

    def __init__(self, *args: Any, editor: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._editor = editor
        field: Any = self.fields["physician"]
        field.queryset = Physician.objects.filter(Q(user=None) | Q(user=self.instance.pk))
        field.initial = getattr(self.instance, "physician", None)
        field = self.fields["identity"]
        field.queryset = Identity.objects.filter(Q(user=None) | Q(user=self.instance.pk))
        field.initial = getattr(self.instance, "identity", None)
        if settings.OIDC_ISSUER:
            becomes = "The first hospital account with this verified address becomes this user."
            self.fields["email"].help_text = f"{self.fields['email'].help_text} {becomes}"
        else:
            del self.fields["identity"]

    def clean(self) -> dict[str, Any]:
        super().clean()
        chosen = self.cleaned_data
        if chosen.get("role") != Role.PHYSICIAN:
            chosen["physician"] = None
        elif not chosen.get("physician"):
            self.add_error("physician", "Choose the physician, adding them first if they are new.")
        if chosen.get("role") != Role.ADMIN and chosen.get("is_active") and not chosen.get("sites"):
            self.add_error("sites", "Choose at least one site, or they will see nothing.")
        stays_admin = chosen.get("role") == Role.ADMIN and chosen.get("is_active")
        if self.instance == self._editor and not stays_admin:
            self.add_error(None, "You cannot lock yourself out. Ask another admin to do this.")
        return chosen


@page(Right.ADMINISTER)
def users(request: SignedInRequest) -> HttpResponse:
    listed = User.objects.select_related("identity").prefetch_related("sites")
    context = {
        "users": listed,
        "locked": sign_in.locked_among(listed),
        "can_be_welcomed": [*filter(can_be_welcomed, listed)],
        "waiting": Identity.objects.filter(user=None),
    }
    return render(request, "admin/users.html", context)


@page(Right.ADMINISTER, "GET", "POST")
def edit_user(request: SignedInRequest, user_id: int | None = None) -> HttpResponse:
    is_new = user_id is None
    user = User() if is_new else get_object_or_404(User, pk=user_id)
    if is_new:
        user.set_unusable_password()
    title = "New user" if is_new else f"Edit {user.username}"
    form = _UserForm(request.POST or None, instance=user, editor=request.user)
    if is_new:
        form.initial["identity"] = request.GET.get("identity")
    if not form.is_valid():
        return render(request, "form_page.html", {"title": title, "form": form, "back": "users"})
    with changing_sight_of(user):
        form.save()
        link_physician(user, form.cleaned_data["physician"])
        if "identity" in form.fields:
            link_identity(user, form.cleaned_data["identity"])
        changed = "new" if is_new else f"changed {', '.join(form.changed_data) or 'nothing'}"
        access_log.note(f"{changed}; {summary_of(user)}", action=Action.CHANGED)
        mailed = "email" in form.changed_data and welcome(user)
    if mailed:
        messages.success(request, f"Saved {user.username}. {_is_mailed(user)}")
        return redirect("users")
    by_provider = settings.OIDC_ISSUER and (user.email or form.cleaned_data.get("identity"))
    if is_new and user.role != Role.INTEGRATION and not by_provider:
        return _show_password_link(request, user)
    messages.success(request, f"Saved {user.username}.")
    return redirect("users")


@page(Right.ADMINISTER, "POST")
def password_link(request: SignedInRequest, user_id: int) -> HttpResponse:
    user = get_object_or_404(User, pk=user_id)
    access_log.note(action=Action.CHANGED)
    return _show_password_link(request, user)


@page(Right.ADMINISTER, "POST")
@transaction.atomic
def mail_link(request: SignedInRequest, user_id: int) -> HttpResponse:
    if welcome(user := get_object_or_404(User, pk=user_id)):
        messages.success(request, _is_mailed(user))
    else:
        messages.error(request, "A link is only mailed to someone who has yet to sign in.")
    return redirect("users")


def _is_mailed(user: User) -> str:
    return f"Their link is being mailed to {user.email}. The Mail page shows whether it went."


@page(Right.ADMINISTER, "POST")
def unlock(request: SignedInRequest, user_id: int) -> HttpResponse:
    sign_in.unlock(user := get_object_or_404(User, pk=user_id))
    messages.success(request, f"{user} can sign in again.")
    return redirect("users")


@page(Right.ADMINISTER, "POST")
def dismiss(request: SignedInRequest, identity_id: int) -> HttpResponse:
    get_object_or_404(Identity, pk=identity_id, user=None).delete()
    return redirect("users")


def _show_password_link(request: SignedInRequest, user: User) -> HttpResponse:
    context = {
        "title": f"Password link for {user.username}",
        "advice": "Give them this link to choose a password. It works once, for three days. "
        "Any earlier link no longer works.",
        "secret": request.build_absolute_uri(password_path(user)),
        "back": "users",
    }
    return render(request, "admin/secret.html", context)


class _TokenForm(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True),
        help_text="The token gets this user's role and sites.",
    )
    days = forms.IntegerField(
        label="Days until it expires",
        required=False,
        initial=DEFAULT_DAYS,
        min_value=1,
        max_value=MOST_DAYS,
    )


@page(Right.ADMINISTER, "GET", "POST")
def tokens(request: SignedInRequest) -> HttpResponse:
    form = _TokenForm(request.POST or None)
    if form.is_valid():
        user = form.cleaned_data["user"]
        token = create_token(user, form.cleaned_data["days"] or DEFAULT_DAYS)
        context = {
            "title": f"Token for {user.username}",
            "advice": "Copy it now. It cannot be shown again once you leave this page.",
            "secret": token,
            "back": "tokens",
        }
        return render(request, "admin/secret.html", context)
    existing = AuthToken.objects.select_related("user").order_by("-created")
    listed = {"form": form, "tokens": existing, "now": timezone.now()}
    return render(request, "admin/tokens.html", listed)


@page(Right.ADMINISTER, "POST")
def revoke(request: SignedInRequest, digest: str) -> HttpResponse:
    token = get_object_or_404(AuthToken, digest=digest)
    access_log.note(f"{token_label(token.token_key)} of {token.user}", action=Action.DELETED)
    token.delete()
    messages.success(request, "The token no longer works.")
    return redirect("tokens")
