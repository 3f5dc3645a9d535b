from django.db import models

from colonoq_web.accounts.models import User


class ImportMapping(models.Model):
    """How one user's imports have mapped columns and values. The command line has no user."""

    user = models.OneToOneField(User, models.CASCADE, null=True, related_name="+")
    # The latest, at whichever site.
    columns = models.JSONField(default=dict)
    values = models.JSONField(default=dict)
    # For a site's id, its "columns" and each field's values.
    by_site = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"import mapping {self.pk}"
