"""What a reader of the change feed cannot learn from the procedures as they are now."""

from typing import Self

from django.db import models

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import name_key
from colonoq_web.accounts.roles import Role
from colonoq_web.procedures.models.physician import Physician


class RemovalReason(models.TextChoices):
    DELETED = "deleted"
    MOVED = "moved"


class RemovalQuerySet(models.QuerySet["Removal"]):
    def visible_to(self, user: User) -> Self:
        """Who saw the procedures of a deleted site or physician is not known, so all are told."""
        seen = models.Q(reader=None)
        if user.role != Role.ADMIN:
            seen &= models.Q(site__in=user.sites.all()) | models.Q(site=None)
        if user.role == Role.PHYSICIAN:
            seen &= models.Q(physician__user=user) | models.Q(physician=None)
        return self.filter(seen | models.Q(reader=user))


class Removal(models.Model):
    """A procedure has left a site and physician, or one reader's sight. It keeps the id alone."""

    procedure_id = models.BigIntegerField()
    reason = models.CharField(max_length=10, choices=RemovalReason)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="+")
    physician = models.ForeignKey(Physician, models.SET_NULL, null=True, related_name="removals")
    reader = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    # A name has stopped leading to this site or physician, so no filter by name would find this.
    under_any_name = models.BooleanField(default=False)
    updated_at = models.DateTimeField()

    objects = RemovalQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["updated_at", "procedure_id"], name="removals_by_time")]

    def __str__(self) -> str:
        return f"removal of procedure {self.procedure_id}"


class FormerSiteNameQuerySet(models.QuerySet["FormerSiteName"]):
    def named(self, name: str) -> "FormerSiteName | None":
        key = name_key(name)
        return next((each for each in self if name_key(each.name) == key), None)


class FormerSiteName(models.Model):
    """Other systems go on filtering by it. It is dropped once any site is given this name."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="former_names")
    name = models.CharField(max_length=100)

    objects = FormerSiteNameQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
