"""What a check says. It needs no Django, since a check may find that Django cannot start."""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial


class Level(StrEnum):
    FINE = "ok"
    WARNING = "warning"
    PROBLEM = "PROBLEM"


@dataclass(frozen=True)
class CheckResult:
    level: Level
    subject: str
    text: str
    remedy: str = ""


fine = partial(CheckResult, Level.FINE)
warning = partial(CheckResult, Level.WARNING)
problem = partial(CheckResult, Level.PROBLEM)
