"""Physicians, and the other spellings of their names."""

import re
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.db import models, transaction

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import Named, Spellings, name_key, names_nothing
from colonoq_web.accounts.roles import Role
from colonoq_web.procedures.file_names import words


class PhysicianQuerySet(models.QuerySet["Physician"]):
    def named(self, name: str) -> "Physician | None":
        """By their name, or by a former or merged spelling of it."""
        key = name_key(name)
        exact = self.filter(key=key).first() or self.filter(aliases__key=key).first()
        return exact or Spellings(self.spellings()).only(name)

    def spellings(self) -> list[tuple[str, "Physician"]]:
        every = self.prefetch_related("aliases")
        return [(spelled.name, each) for each in every for spelled in (each, *each.aliases.all())]

    def visible_to(self, user: User) -> Self:
        if user.role == Role.ADMIN:
            return self
        if user.role == Role.PHYSICIAN:
            return self.filter(user=user)
        sites = user.sites.all()
        listed = Physician.objects.filter(sites__in=sites).values("pk")
        worked = Site.objects.visible_to(user).values("procedures__physician")
        return self.filter(models.Q(pk__in=listed) | models.Q(pk__in=worked))


def identifier_key(text: str) -> str:
    """As it is stored: "GMC 701 2345" and "7012345" are one.

    Empty for a placeholder such as "N/A" or "0000000", which many physicians would share.
    """
    plain = re.sub(r"^(NPI|GMC)(?=\d)", "", "".join(words(text)).upper())
    return "" if names_nothing(text) or not plain.strip("0") else plain


class Physician(Named):
    identifier = models.CharField(
        max_length=30, blank=True, default="", help_text="Such as an NPI or a GMC number."
    )
    sites = models.ManyToManyField(Site, related_name="physicians", blank=True)
    user = models.OneToOneField(
        User, models.SET_NULL, null=True, blank=True, related_name="physician"
    )

    objects = PhysicianQuerySet.as_manager()

    class Meta(Named.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["identifier"],
                condition=~models.Q(identifier=""),
                name="one_physician_an_identifier",
                violation_error_message="Another physician has this identifier.",
            )
        ]

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        """After a renaming, the former name still leads here: other systems go on sending it."""
        self._refuse_alias_of_another()
        self.identifier = identifier_key(self.identifier)
        former = Physician.objects.filter(pk=self.pk).first()
        super().save(*args, **kwargs)
        if former and former.key != self.key:
            self.aliases.filter(key=self.key).delete()
            self.aliases.create(name=former.name)
        if former and former.identifier != self.identifier:
            self.procedures.touch()  # It shows in the change feed.

    def clean(self) -> None:
        super().clean()
        if self.identifier and not identifier_key(self.identifier):
            raise ValidationError({"identifier": "This is a placeholder. Leave it empty instead."})
        self.identifier = identifier_key(self.identifier)
        self._refuse_alias_of_another()

    def _refuse_alias_of_another(self) -> None:
        alias = PhysicianAlias.objects.filter(key=name_key(self.name)).first()
        if alias and alias.physician_id != self.pk:
            raise ValidationError({"name": f"This is another spelling of {alias.physician}."})


class PhysicianAlias(Named):
    """Another spelling of a physician's name. No name is both an alias and a physician's own."""

    physician = models.ForeignKey(Physician, models.CASCADE, related_name="aliases")

    def save(self, *args: Any, **kwargs: Any) -> None:
        if Physician.objects.filter(key=name_key(self.name)).exists():
            raise ValidationError("A physician has this name. Merge the two instead.")
        super().save(*args, **kwargs)
