from typing import Self

from django.db import models
from django.urls import reverse

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right, Role


class FrozenAuditQuerySet(models.QuerySet["FrozenAudit"]):
    def visible_to(self, user: User) -> Self:
        """An audit pools its sites, so it takes all of them to see it."""
        if user.role == Role.ADMIN:
            return self
        if Right.COMPARE not in user.rights:
            return self.none()
        return self.exclude(sites__in=Site.objects.exclude(users=user))


class FrozenAudit(models.Model):
    """A period's figures as they stood when a manager signed them off."""

    title = models.CharField(max_length=200)
    sites = models.ManyToManyField(Site, related_name="frozen_audits")
    first_day = models.DateField()
    last_day = models.DateField()
    content = models.JSONField()  # written and read by audit.signoff, with its format version
    # From the content, which is too large to read for a list.
    site_names = models.JSONField(default=list)
    flag_count = models.PositiveIntegerField(default=0)
    signed_by = models.CharField(max_length=100)
    signed_at = models.DateTimeField(auto_now_add=True)

    objects = FrozenAuditQuerySet.as_manager()

    class Meta:
        ordering = ["-signed_at"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("audit", args=[self.pk])


class FollowUp(models.Model):
    """What was done about one flag. Notes are added, never changed."""

    audit = models.ForeignKey(FrozenAudit, models.CASCADE, related_name="follow_ups")
    flag = models.PositiveIntegerField()  # its index among the audit's flags
    note = models.TextField(max_length=5000)
    written_by = models.CharField(max_length=100)
    written_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"follow-up {self.pk}"
