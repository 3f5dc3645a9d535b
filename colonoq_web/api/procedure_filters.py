import re
from datetime import UTC, datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q
from rest_framework import serializers

from colonoq_web.accounts.models import Site, User
from colonoq_web.api.paging import ByCursor
from colonoq_web.procedures.by_name import find_site
from colonoq_web.procedures.models import Physician, Procedure, Removal, Status
from colonoq_web.procedures.models.procedure import ProcedureQuerySet
from colonoq_web.procedures.models.removal import RemovalQuerySet

# An empty one would widen the answer, and a look-up would return somebody else's procedure.
_NEVER_EMPTY = ("reference", "updated_since")
_PLUS_READ_AS_SPACE = re.compile(r"(?<=:\d\d)([.,]\d+)? (?=\d\d(:?\d\d)?$)")


class _Time(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        time = super().to_internal_value(_PLUS_READ_AS_SPACE.sub(r"\1+", value))
        try:
            return time.astimezone(UTC)
        except OverflowError:
            self.fail("overflow")


class Filters(serializers.Serializer[None]):
    site = serializers.CharField(required=False, help_text="By name.")
    physician = serializers.CharField(required=False, help_text="By name.")
    reference = serializers.CharField(required=False, help_text="With site, one at most matches.")
    status = serializers.ChoiceField(Status.choices, required=False)
    vars()["from"] = serializers.DateField(required=False)  # a keyword in Python
    to = serializers.DateField(required=False)
    updated_since = _Time(required=False, help_text="Changed or removed at this time or later.")
    cursor = serializers.CharField(required=False, help_text="As it comes in `next`.")
    page_size = serializers.IntegerField(
        required=False,
        help_text=f"{ByCursor.page_size} by default, {ByCursor.max_page_size} at most.",
    )

    def to_internal_value(self, data: dict[str, str]) -> Any:
        given = {name: text for name, text in data.items() if text.strip() or name in _NEVER_EMPTY}
        return super().to_internal_value(given)

    def matching(self, procedures: ProcedureQuerySet) -> ProcedureQuerySet:
        wanted = self.validated_data
        lookups = {"status": "status", "from": "performed_on__gte", "to": "performed_on__lte"}
        plain = {lookup: wanted[name] for name, lookup in lookups.items() if name in wanted}
        found = procedures.filter(self._place(), **plain)
        return found.with_reference(wanted["reference"]) if "reference" in wanted else found

    def removals(self, user: User) -> RemovalQuerySet:
        """Of procedures that the reader had at this site or physician, and has there no longer."""
        still_there = Procedure.objects.visible_to(user).filter(self._place())
        left = Removal.objects.visible_to(user)
        if place := self._place(or_deleted=True):
            left = left.filter(place | Q(under_any_name=True))
        return left.exclude(Exists(still_there.filter(pk=OuterRef("procedure_id"))))

    def _place(self, *, or_deleted: bool = False) -> Q:
        wanted, conditions = self.validated_data, {}
        if "site" in wanted:
            site = find_site(wanted["site"], Site.objects.all())
            conditions["site"] = Q(site=site) if site else Q(pk=None)
        if "physician" in wanted:
            physician = Physician.objects.named(wanted["physician"])
            conditions["physician"] = Q(physician=physician) if physician else Q(pk=None)
        if or_deleted:
            return Q(*(each | Q(**{name: None}) for name, each in conditions.items()))
        return Q(*conditions.values())
