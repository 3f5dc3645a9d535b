"""`colonoq adduser`, `passwd` and `token`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from colonoq_web.cli.startup import address, refuse, start_django, writing

if TYPE_CHECKING:
    from colonoq_web.accounts.models import User

_Name = Annotated[str, typer.Argument(help="The user's name.")]


def adduser(
    name: _Name,
    role: Annotated[str, typer.Option(help="admin, manager, uploader, physician or integration.")],
    site: Annotated[
        list[str] | None, typer.Option(help="A site that the user may see; created if new.")
    ] = None,
    physician: Annotated[
        str | None,
        typer.Option(help="Whose procedures a physician sees; by default, those of NAME."),
    ] = None,
    email: Annotated[
        str, typer.Option(help="Their address, for mail and for single sign-on.")
    ] = "",
) -> None:
    """Add a user, and mail their link if it can. If not, ask for a password or print a link."""
    start_django()
    from django.conf import settings
    from django.core.exceptions import ValidationError
    from django.db import transaction

    from colonoq_web.accounts.roles import Role
    from colonoq_web.feedback.mail import outbox, schedule
    from colonoq_web.procedures.directory import add_user

    if role not in Role.values:
        refuse(f"{role!r} is not a role. Choose from {', '.join(Role.values)}.")
    try:
        with writing("adduser"), transaction.atomic():
            user = add_user(
                name=name, role=role, site_names=site or [], physician_name=physician, email=email
            )
            message = schedule.welcome(user)
    except ValidationError as error:
        refuse(" ".join(error.messages))
    print(f"Added {user.username} as {role}.")
    if role != Role.ADMIN and not site:
        print("Without a site they see nothing. An admin can give them one on the Users page.")
    if message:
        outbox.send(message)
        if not message.cause:
            print(f"Their link is on its way to {user.email}.")
            return
        print(f"Mailing their link met a problem; see Admin, Mail. {message.cause}")
    if role != Role.INTEGRATION and not (email and settings.OIDC_ISSUER):
        _offer_password(user)


def passwd(name: _Name) -> None:
    """Unlock a user and set their password, or outside a terminal print a link to set it."""
    user = _user_named(name)
    from colonoq_web.accounts import access_log
    from colonoq_web.accounts.sign_in import unlock

    with writing("passwd"):
        access_log.note(f"user {user}")
        unlock(user)
        _offer_password(user)


def token(
    name: _Name, days: Annotated[int, typer.Option(help="How long until it expires.")] = 365
) -> None:
    """Print a new API token with the user's rights."""
    user = _user_named(name)
    from colonoq_web.accounts.sign_in import MOST_DAYS, create_token

    if not 1 <= days <= MOST_DAYS:
        refuse(f"--days must be from 1 to {MOST_DAYS}.")
    with writing("token"):
        print(create_token(user, days))


def _user_named(name: str) -> "User":
    start_django()
    from colonoq_web.accounts.models import User
    from colonoq_web.accounts.names import name_key

    user = User.objects.named(name)
    if user is None and (alike := User.objects.filter(key=name_key(name))):
        refuse(f"Type the name exactly: {' or '.join(map(str, alike))}.")
    if user is None or not user.is_active:
        refuse(f"There is no active user {name!r}. Add one with `colonoq adduser`.")
    return user


def _offer_password(user: "User") -> None:
    from django.contrib.auth.password_validation import validate_password
    from django.core.exceptions import ValidationError

    from colonoq_web.accounts.sign_in import password_path

    if not (sys.stdin and sys.stdin.isatty()):
        print(f"They can choose a password, within 3 days, at {address()}{password_path(user)}")
        return
    while True:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        try:
            validate_password(password, user)
            break
        except ValidationError as error:
            print(" ".join(error.messages), file=sys.stderr)
    user.set_password(password)
    user.save(update_fields=["password"])
