from django.db import models
from django.utils import timezone


class SentForm(models.Model):
    """A form that is being carried out, or has been. See `dashboards.repeated_forms`."""

    fingerprint = models.CharField(max_length=64, primary_key=True)
    sent_at = models.DateTimeField(default=timezone.now, db_index=True)
    sealed_answer = models.TextField(blank=True)  # empty until the first request has ended

    def __str__(self) -> str:
        return f"form sent at {self.sent_at}"
