"""What each role may do. Which objects it may do that to is each model's `visible_to`."""

from enum import StrEnum

from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin"
    MANAGER = "manager"
    UPLOADER = "uploader"
    PHYSICIAN = "physician"
    INTEGRATION = "integration"


class Right(StrEnum):
    VIEW = "view"  # procedures and their scores
    WATCH = "watch"  # review copies and pictures
    AUDIT = "audit"  # figures by physician and site
    COMPARE = "compare"  # physicians side by side, by name
    DISPUTE = "dispute"  # their own procedures
    RECORD = "record"  # enter and edit procedures, add videos, mark
    MANAGE = "manage"  # import and delete procedures, add physicians, correct crops, sign off
    ADMINISTER = "administer"  # users, sites, physicians, tokens


RIGHTS: dict[str, frozenset[Right]] = {
    Role.ADMIN: frozenset(Right) - {Right.DISPUTE},
    Role.MANAGER: frozenset(Right) - {Right.DISPUTE, Right.ADMINISTER},
    Role.UPLOADER: frozenset({Right.VIEW, Right.WATCH, Right.RECORD}),
    # No marking: a mark moves the score by which the physician is judged.
    Role.PHYSICIAN: frozenset({Right.VIEW, Right.WATCH, Right.AUDIT, Right.DISPUTE}),
    Role.INTEGRATION: frozenset({Right.VIEW, Right.AUDIT, Right.COMPARE}),
}
