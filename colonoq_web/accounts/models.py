"""Sites, users and their identities, the access log, and what requests leave behind."""

from typing import Any, ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models, transaction
from django.utils import timezone
from knox.models import AuthToken

from colonoq_web.accounts.names import Named, name_key
from colonoq_web.accounts.roles import RIGHTS, Right, Role


class SiteQuerySet(models.QuerySet["Site"]):
    def visible_to(self, user: "User") -> Self:
        return self if user.role == Role.ADMIN else self.filter(users=user)


class Site(Named):
    objects = SiteQuerySet.as_manager()


class UserManager(BaseUserManager["User"]):
    def named(self, name: str) -> "User | None":
        """In any letter case. Namesakes answer only to their exact names."""
        alike = self.filter(key=name_key(name))
        exact = [each for each in alike if each.username == self.model.normalize_username(name)]
        fitting = exact or list(alike)
        return fitting[0] if len(fitting) == 1 else None

    def get_by_natural_key(self, username: str | None) -> "User":
        if user := self.named(username or ""):
            return user
        raise self.model.DoesNotExist


class User(AbstractBaseUser):
    username = models.CharField("user name", max_length=100, unique=True)
    role = models.CharField(max_length=20, choices=Role)
    sites = models.ManyToManyField(Site, related_name="users", blank=True)
    email = models.EmailField("email address", blank=True)
    wants_regular_mail = models.BooleanField(default=True, db_default=True)
    is_active = models.BooleanField("active", default=True)
    key = models.TextField(editable=False)
    # Release 0.1.0 let "Anna" and "anna" be two users. Such namesakes are numbered, and stay.
    namesake = models.PositiveIntegerField(default=0, editable=False)
    # Sessions and password links are signed with these, so counting on ends the earlier ones.
    session_generation = models.PositiveIntegerField(default=0, editable=False)
    link_generation = models.PositiveIntegerField(default=0, editable=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        ordering = ["username"]
        constraints = [models.UniqueConstraint(fields=["key", "namesake"], name="one_user_a_name")]

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        saved = kwargs.get("update_fields")
        if saved is not None and {"username", "is_active"}.isdisjoint(saved):
            return super().save(*args, **kwargs)
        if saved is not None:
            derived = ("key", "namesake", "session_generation", "link_generation")
            kwargs["update_fields"] = {*saved, *derived}
        if self.key != name_key(self.username):
            self.key, self.namesake = name_key(self.username), 0
        if stored := User.objects.select_for_update().filter(pk=self.pk).first():
            # On becoming active too, in case a sign-in or a token came just as they were shut out.
            switched = stored.is_active != self.is_active
            self.session_generation = stored.session_generation + switched
            self.link_generation = stored.link_generation + (switched and not self.is_active)
            if switched:
                AuthToken.objects.filter(user=self).delete()
        return super().save(*args, **kwargs)

    def get_session_auth_hash(self) -> str:
        of_password, generation = super().get_session_auth_hash(), self.session_generation
        return f"{of_password}:{generation}" if generation else of_password

    @property
    def rights(self) -> frozenset[Right]:
        return RIGHTS[self.role]

    def require(self, right: Right) -> None:
        if right not in self.rights:
            raise PermissionDenied(f"The {self.role} role may not do this.")

    def clean(self) -> None:
        super().clean()
        others = User.objects.exclude(pk=self.pk)
        key = name_key(self.username)
        if key != self.key and (other := others.filter(key=key).first()):
            raise ValidationError({"username": f"There is already a user {other}."})
        self.email = self.email.lower()
        if self.email and others.filter(email=self.email).exists():
            raise ValidationError({"email": "Another user has this email address."})


class Identity(models.Model):
    """A person as the single sign-on provider knows them. Without a user, they await an admin."""

    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    user = models.OneToOneField(User, models.CASCADE, null=True, related_name="identity")
    # What the provider says of them. It helps an admin to decide, and decides nothing.
    description = models.CharField(max_length=300, blank=True)
    seen_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-seen_at"]
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_identity_per_subject")
        ]

    def __str__(self) -> str:
        return f"{self.description} (subject {self.subject})".strip()


class Action(models.TextChoices):
    VIEWED = "viewed"
    PLAYED = "played"
    EXPORTED = "exported"
    CHANGED = "changed"
    DELETED = "deleted"
    SUBMITTED = "submitted", "Sent a form"
    REFUSED = "refused", "Was refused"
    FAILED = "failed", "Met an error"
    SIGNED_IN = "signed_in", "Signed in"
    SIGN_IN_FAILED = "sign_in_failed", "Failed to sign in"
    SIGNED_OUT = "signed_out", "Signed out"


class AccessEntry(models.Model):
    """Plain numbers and text, so that it outlasts what it names. Never a patient's reference."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    user_id = models.BigIntegerField(null=True)
    username = models.CharField(max_length=100, blank=True)  # as it was then
    via = models.CharField(max_length=30)  # browser, command line, or which token
    address = models.GenericIPAddressField(null=True)
    action = models.CharField(max_length=20, choices=Action)
    route = models.CharField(max_length=100)  # or a command
    method = models.CharField(max_length=10, blank=True)
    status = models.PositiveSmallIntegerField(null=True)  # none until there is an answer
    procedure_id = models.BigIntegerField(null=True, db_index=True)
    procedure_set = models.CharField(max_length=32, blank=True)  # those that its answer held
    detail = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["user_id", "at"], name="access_by_user"),
            models.Index(fields=["procedure_set"], name="access_by_set"),
        ]

    def __str__(self) -> str:
        return f"access entry {self.pk}"


class ProcedureBlock(models.Model):
    """A stretch of a set of procedures. See `accounts.procedure_sets`."""

    procedure_set = models.CharField(max_length=32)
    number = models.BigIntegerField(db_index=True)
    bits = models.TextField()  # in hexadecimal, the lowest procedure number first

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["procedure_set", "number"], name="one_block_a_number")
        ]

    def __str__(self) -> str:
        return f"block {self.number} of {self.procedure_set}"


class RequestCount(models.Model):
    """A user's API requests in their current minute. Every web process counts in the same row."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField()
    count = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"requests of user {self.user_id}"


class SentForm(models.Model):
    """A form that is being carried out, or has been. See `dashboards.repeated_forms`."""

    fingerprint = models.CharField(max_length=64, primary_key=True)
    sent_at = models.DateTimeField(default=timezone.now, db_index=True)
    sealed_answer = models.TextField(blank=True)  # empty until the first request has ended

    def __str__(self) -> str:
        return f"form sent at {self.sent_at}"
