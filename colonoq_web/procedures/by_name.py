"""Sites and physicians as users and other systems give them: by name."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import Spellings, name_key, names_nothing, without_invisibles
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.lookalikes import lookalikes
from colonoq_web.procedures.models import Physician, Procedure


def with_names_looked_up(
    fields: dict[str, Any], *, user: User, procedure: Procedure | None = None
) -> dict[str, Any]:
    """For a new procedure, or the changes of one. Call it in the transaction that saves."""
    found = dict(fields)
    if "site" in fields:
        found["site"] = _site_named(fields["site"], user=user)
    if procedure and fields.get("physician") == procedure.physician.name:
        found["physician"] = procedure.physician
    elif "physician" in fields:
        site = found["site"] if "site" in found or not procedure else procedure.site
        found["physician"] = _physician_named(fields["physician"], site=site, user=user)
    return found


def site_spellings(sites: QuerySet[Site]) -> list[tuple[str, Site]]:
    """With their former names, which other systems go on sending."""
    every = sites.prefetch_related("former_names")
    return [(each.name, site) for site in every for each in (*site.former_names.all(), site)]


def find_site(name: str, sites: QuerySet[Site]) -> Site | None:
    return Spellings(site_spellings(sites)).only(name)


def _site_named(name: str, *, user: User) -> Site:
    """An admin's first use of a name creates the site, unless it may be a stored one's."""
    visible = Site.objects.visible_to(user)
    if site := find_site(name, visible):
        return site
    if Right.ADMINISTER not in user.rights:
        raise ValidationError({"site": "None of your sites has this name. Ask an admin."})
    if alike := lookalikes(name, visible.values_list("name", flat=True)):
        message = f"This looks like {alike[0]}. If it is another site, add it under Admin first."
        raise ValidationError({"site": message})
    name = _checked("site", name)
    return Site.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]


def _physician_named(name: str, *, site: Site, user: User) -> Physician:
    """An admin's or manager's first use of a name creates the physician."""
    name = _checked("physician", name)
    own_name = namesake_at(site.name, name)
    former = (namesake_at(each.name, name) for each in site.former_names.all())
    known = Spellings(Physician.objects.spellings())
    found = filter(None, map(known.only, (own_name, *former, name)))
    if physician := next(found, None):
        if _works_only_out_of_sight(physician, user):
            message = (
                "A physician of this name works at another site. If this is the same person, ask "
                f'an admin to add your site to them. If not, write "{own_name}".'
            )
            raise ValidationError({"physician": message})
        return physician
    if Right.MANAGE not in user.rights:
        message = "No physician has this name. Check the spelling, or ask a manager to add them."
        raise ValidationError({"physician": message})
    return Physician.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]


def namesake_at(site_name: str, name: str) -> str:
    """What a second physician of one name is called. At that site, the plain name means them."""
    return f"{name} ({site_name})"


def _works_only_out_of_sight(physician: Physician, user: User) -> bool:
    return physician.sites.exists() and not Physician.objects.visible_to(user).contains(physician)


def _checked(kind: str, name: str) -> str:
    if names_nothing(name):
        raise ValidationError({kind: f"This is a placeholder, not the name of a {kind}."})
    return without_invisibles(name)
