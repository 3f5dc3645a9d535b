"""The sites and physicians that a file names."""

from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.names import Spellings, loose_key, name_key, names_nothing
from colonoq_web.accounts.roles import Right
from colonoq_web.procedures.by_name import site_spellings
from colonoq_web.procedures.importing.problems import quoted
from colonoq_web.procedures.importing.values import parse_name
from colonoq_web.procedures.models import Physician


@dataclass(frozen=True, slots=True)
class Name:
    """A site or physician. One without an id has yet to be created."""

    name: str
    id: int | None = None

    def __str__(self) -> str:
        return self.name


@dataclass
class Directory:
    """Resolves each spelling of a name to one Name."""

    known: Spellings[Name]
    visible: list[str]  # The names that this user may be shown.
    may_create: bool
    mapped: dict[str, str]
    new: Spellings[Name] = field(default_factory=Spellings)
    # New names that wait for a choice, with those that they resemble.
    doubtful: dict[Name, list[str]] = field(default_factory=dict)

    def find(self, text: str) -> Name | None:
        """A mapping never overrides a known name: that is what merging is for."""
        name, followed = text, set()
        while (key := name_key(name)) in self.mapped and not self.stored(name):
            if loose_key(name) == loose_key(self.mapped[key]):
                break
            if key in followed:
                raise ValueError(f"{quoted(text)} is mapped in a circle. Keep one spelling.")
            followed.add(key)
            name = self.mapped[key]
        return None if names_nothing(name) else self.stored(name) or self.added(parse_name(name))

    def stored(self, name: str) -> Name | None:
        fitting = set() if names_nothing(name) else self.known.fitting(name)
        if len(fitting) > 1:
            raise ValueError(f"{quoted(name)} fits several names. Merge them, or write it exactly.")
        return next(iter(fitting), None)

    def added(self, name: str) -> Name:
        if not self.may_create:
            raise ValueError(f"None of your sites is called {quoted(name)}. Choose one of them.")
        if not self.new.fitting(name):
            try:
                Site._meta.get_field("name").clean(name, None)
            except ValidationError as error:
                raise ValueError(" ".join(error.messages)) from error
            self.new.add(name, Name(name))
        return next(iter(self.new.fitting(name)))

    def is_confirmed(self, new: Name) -> bool:
        """A name that is mapped to itself is one that the user has said to be new."""
        return loose_key(self.mapped.get(name_key(new.name), "")) == loose_key(new.name)


def site_directory(user: User, mapped: dict[str, str]) -> Directory:
    sites = Site.objects.visible_to(user)
    known = Spellings((text, Name(each.name, each.pk)) for text, each in site_spellings(sites))
    return Directory(known, [site.name for site in sites], Right.ADMINISTER in user.rights, mapped)


def physician_directory(user: User) -> Directory:
    """Any physician can be named: they may have begun at another site."""
    spelled = Physician.objects.spellings()
    known = Spellings((text, Name(each.name, each.pk)) for text, each in spelled)
    visible = [physician.name for physician in Physician.objects.visible_to(user)]
    return Directory(known, visible, True, {})
