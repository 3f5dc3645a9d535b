"""The directory of sites and physicians, which users and other systems give by name.

It finds them by any spelling, tells which names look alike, links physicians to users, and merges
two spellings of one physician.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache, partial
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import (
    Spellings,
    loose_key,
    name_key,
    names_nothing,
    without_invisibles,
)
from colonoq_web.accounts.roles import Right, Role
from colonoq_web.procedures import history
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import Event, Physician, Procedure, Via
from colonoq_web.procedures.models.physician import identifier_key

TITLES = frozenset("dr dra doctor prof professor mr mrs ms miss md med phd".split())  # noqa: SIM905
_SHORTEST_FOR_TYPOS = 4


def find_site(name: str, sites: QuerySet[Site]) -> Site | None:
    return Spellings(site_spellings(sites)).only(name)


def site_spellings(sites: QuerySet[Site]) -> list[tuple[str, Site]]:
    """With their former names, which other systems go on sending."""
    every = sites.prefetch_related("former_names")
    return [(each.name, site) for site in every for each in (*site.former_names.all(), site)]


def with_names_looked_up(
    fields: dict[str, Any], *, user: User, procedure: Procedure | None = None
) -> dict[str, Any]:
    """For a new procedure, or the changes of one. Call it in the transaction that saves."""
    names = NameLookup(user)
    found = names.in_fields(fields, procedure)
    if procedure and found.get("physician") == procedure.physician and "physician" in fields:
        # What was fetched has come back with another name, and the identifier would undo that.
        site, name = found.get("site", procedure.site), fields["physician"]
        named = names.physician_named(name, site, procedure.physician)
        if (
            named
            and named != procedure.physician
            and not lookalikes(name, [found["physician"].name])
        ):
            message = "This is still the present physician's. To change them, leave it out."
            raise ValidationError({"physician_identifier": message})
    return found


class NameLookup:
    """One request's sites and physicians, each read once. Use it in the transaction that saves."""

    def __init__(self, user: User) -> None:
        self._user = user
        self.site = cache(partial(_site_named, user=user))
        self._physician = cache(self._find_physician)

    def in_fields(self, fields: dict[str, Any], procedure: Procedure | None) -> dict[str, Any]:
        """With objects in place of `site`, `physician` and `physician_identifier`."""
        found = dict(fields)
        if "site" in fields:
            found["site"] = self.site(fields["site"])
        identifier = identifier_key(found.pop("physician_identifier", ""))
        if identifier or "physician" in fields:
            site = found["site"] if "site" in found or not procedure else procedure.site
            present = procedure.physician if procedure else None
            found["physician"] = self._physician(fields.get("physician"), identifier, site, present)
        return found

    def physician_named(self, name: str, site: Site, present: Physician | None) -> Physician | None:
        """`present` is the procedure's so far, who is meant before any namesake."""
        if present and name == present.name:
            return self._known.only(name) or present
        site_names = (site.name, *(each.name for each in site.former_names.all()))
        spellings = (*(namesake_at(each, name) for each in site_names), name)
        return next(filter(None, map(self._known.only, spellings)), None)

    def _find_physician(
        self, name: str | None, identifier: str, site: Site, present: Physician | None
    ) -> Physician:
        named = self.physician_named(name, site, present) if name else None
        if holder := self._identified.get(identifier):
            self._check_holder(holder, named)
            return holder
        if name is None:
            message = "No physician has this identifier yet. Give their name too."
            raise ValidationError({"physician_identifier": message})
        name = _real_name("physician", name)
        physician, own_name = named or self._added(name), namesake_at(site.name, name)
        if physician.pk in self._elsewhere:
            message = (
                "A physician of this name works at another site. If this is the same person, ask "
                f'an admin to add your site to them. If not, write "{own_name}".'
            )
            raise ValidationError({"physician": message})
        if identifier:
            self._identify(physician, identifier, own_name)
        return physician

    def _check_holder(self, holder: Physician, named: Physician | None) -> None:
        if holder.pk in self._elsewhere:
            message = "This physician works at another site. Ask an admin to add your site to them."
            raise ValidationError({"physician_identifier": message})
        if not named or named == holder or named.pk in self._elsewhere:
            return
        if named.identifier and not lookalikes(named.name, [holder.name]):
            message = f"This is the identifier of {holder}, and {named} has another."
            raise ValidationError({"physician_identifier": message})

    def _added(self, name: str) -> Physician:
        """An admin's or manager's first use of a name creates the physician."""
        if Right.MANAGE not in self._user.rights:
            message = (
                "No physician has this name. Check the spelling, or ask a manager to add them."
            )
            raise ValidationError({"physician": message})
        physician = Physician.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]
        self._known.add(name, physician)
        return physician

    def _identify(self, physician: Physician, identifier: str, own_name: str) -> None:
        """Unless this user may decide it, the identifier holds for this request alone."""
        if physician.identifier:
            message = (
                f"{physician} has another identifier. If this is the same person, ask an admin to "
                f'correct it. If not, give them a name of their own, such as "{own_name}".'
            )
            raise ValidationError({"physician_identifier": message})
        physician.identifier, self._identified[identifier] = identifier, physician
        if not _manages_all_sites_of(self._user, physician):
            return
        try:
            with transaction.atomic():
                stored = Physician.objects.select_for_update().get(pk=physician.pk)
                if stored.identifier not in ("", identifier):
                    raise IntegrityError
                stored.identifier = identifier
                stored.clean_fields()
                stored.save()
        except ValidationError as error:
            raise ValidationError({"physician_identifier": error.messages}) from error
        except (IntegrityError, Physician.DoesNotExist) as error:
            raise ValidationError("This physician has just been changed. Try again.") from error

    @cached_property
    def _known(self) -> Spellings[Physician]:
        return Spellings(Physician.objects.spellings())

    @cached_property
    def _identified(self) -> dict[str, Physician]:
        return {each.identifier: each for each in self._known.values() if each.identifier}

    @cached_property
    def _elsewhere(self) -> set[int]:
        """Those who work at other sites than the user's, and only there."""
        visible = Physician.objects.visible_to(self._user)
        others = Physician.objects.exclude(sites=None).exclude(pk__in=visible.values("pk"))
        return set(others.values_list("pk", flat=True))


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
    name = _real_name("site", name)
    return Site.objects.get_or_create(key=name_key(name), defaults={"name": name})[0]


def namesake_at(site_name: str, name: str) -> str:
    """What a second physician of one name is called. At that site, the plain name means them."""
    return f"{name} ({site_name})"


def _real_name(kind: str, name: str) -> str:
    if names_nothing(name):
        raise ValidationError({kind: f"This is a placeholder, not the name of a {kind}."})
    return without_invisibles(name)


def lookalikes(name: str, others: Iterable[str]) -> list[str]:
    """Names that may be the same person's or site's. A cause to ask the user, never a decision."""
    own = _bare_words(name)
    return [other for other in others if other != name and _are_alike(own, _bare_words(other))]


@lru_cache(maxsize=4096)
def _bare_words(name: str) -> tuple[str, ...]:
    plain = re.sub(r"\bsaint\b", "st", loose_key(name)).replace("'", "")
    letters = unicodedata.normalize("NFKD", plain)
    unaccented = words("".join(each for each in letters if not unicodedata.combining(each)))
    return tuple(word for word in unaccented if word not in TITLES) or unaccented


def _are_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Each word of the shorter name is in the longer, if perhaps mistyped or cut short."""
    short, long = sorted((one, other), key=len)
    initials = "".join(word[0] for word in long)
    if sorted(short) == sorted(long) or "".join(short) == "".join(long):
        return True
    if long[1:] and short == (initials,):
        return True
    left, shares_a_word = list(long), False
    for word in sorted(short, key=lambda each: (each not in long, -len(each))):
        twin = word if word in left else next((w for w in left if _could_mean(word, w)), None)
        if twin is None:
            return False
        left.remove(twin)
        shares_a_word |= min(len(word), len(twin)) > 2
    return shares_a_word


def _could_mean(one: str, other: str) -> bool:
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    a, b = one[start : len(one) - end], other[start : len(other) - end]
    if any(map(str.isdigit, a + b)):
        return False
    is_one_slip = max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1])
    is_long = max(len(one), len(other)) >= _SHORTEST_FOR_TYPOS
    return start == min(len(one), len(other)) or (is_one_slip and is_long)


def _shared_start(one: str, other: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


@transaction.atomic
def add_user(
    *, name: str, role: str, site_names: list[str], physician_name: str | None, email: str = ""
) -> User:
    """A user without a password. Sites and the physician are created if they are new."""
    if physician_name and role != Role.PHYSICIAN:
        raise ValidationError("Only a user with the physician role is linked to a physician.")
    user = User(username=name.strip(), role=role, email=email.strip())
    user.set_unusable_password()
    user.full_clean()
    user.save()
    for site_name in site_names:
        site = find_site(site_name, Site.objects.all()) or Site(name=site_name.strip())
        site.full_clean()
        site.save()
        user.sites.add(site)
    if role == Role.PHYSICIAN:
        wanted = (physician_name or name).strip()
        physician = Physician.objects.named(wanted) or Physician(name=wanted)
        physician.full_clean()
        link_physician(user, physician)
    access_log.note(summary_of(user))
    return user


def summary_of(user: User) -> str:
    """What they may see, for the access log."""
    sites = ", ".join(map(str, user.sites.all())) or "no site"
    rights = "admin" if user.role == Role.ADMIN else f"{user.role} at {sites}"
    return f"{user} is {rights}" if user.is_active else f"{user} is inactive"


def link_physician(user: User, physician: Physician | None) -> None:
    Physician.objects.filter(user=user).update(user=None)
    if physician is None:
        return
    if physician.user_id not in (None, user.pk):
        raise ValidationError(f"{physician} is already linked to another user.")
    physician.user = user
    physician.save()
    physician.sites.add(*user.sites.all())


@transaction.atomic
def merge_physicians(
    *, user: User, merged: Physician, kept: Physician, agreed_user_id: int | None = None
) -> None:
    """`agreed_user_id` is the user whom the caller knows to gain the other's procedures."""
    both = Physician.objects.select_for_update().in_bulk([merged.pk, kept.pk])
    if len(both) != 2:
        raise ValidationError("Choose two different physicians.")
    merged, kept = both[merged.pk], both[kept.pk]
    if not (may_respell(user, merged) and may_respell(user, kept)):
        raise PermissionDenied("It takes all the sites of both physicians to merge them.")
    linked = user_after_merge(merged, kept)
    if linked and linked.pk != agreed_user_id:
        raise ValidationError(f"Confirm that the user {linked} may see the procedures of both.")
    merged.procedures.touch()
    if merged.user:
        kept.procedures.touch()  # They are new to this user.
    with history.made_by(user, Via.MERGE):
        ids = merged.procedures.values_list("pk", flat=True)
        history.record(Event.CHANGED, ((pk, [("physician", merged.name, kept.name)]) for pk in ids))
    for relation in Physician._meta.related_objects:  # of every app, or they would be deleted
        if relation.one_to_many:
            rows = relation.related_model._base_manager.filter(**{relation.field.name: merged})
            rows.update(**{relation.field.name: kept})
    kept.sites.add(*merged.sites.all())
    merged.delete()
    kept.aliases.create(name=merged.name)
    kept.user, kept.identifier = linked, kept.identifier or merged.identifier
    kept.save()


def may_respell(user: User, physician: Physician) -> bool:
    """A spelling holds at every site, so it takes all of the physician's sites to decide one."""
    visible = Physician.objects.visible_to(user)
    return _manages_all_sites_of(user, physician) and visible.contains(physician)


def _manages_all_sites_of(user: User, physician: Physician) -> bool:
    if Right.MANAGE not in user.rights:
        return False
    theirs = Q(pk__in=physician.sites.all()) | Q(pk__in=physician.procedures.values("site"))
    unseen = Site.objects.filter(theirs).exclude(pk__in=Site.objects.visible_to(user))
    return not unseen.exists()


def user_after_merge(merged: Physician, kept: Physician) -> User | None:
    """The user who would see the procedures of both. It refuses two who cannot be one."""
    if merged.identifier and kept.identifier:
        raise ValidationError(
            f"{merged} and {kept} have different identifiers, so they are two people. If one of "
            "those is wrong, an admin can erase it on the Physicians page."
        )
    if merged.user and kept.user:
        raise ValidationError(
            f"{merged} and {kept} each have a user, and one of those would lose their procedures. "
            "If they are one person, an admin can unlink one on the Users page."
        )
    return merged.user or kept.user
