"""The shipped phrases. Each topic is a TOML file beside this one, with two kinds of list:

[meanings.X]   phrases that mean X. A manager may give these meanings to further phrases
[words.X]      words that change how those are read, such as "no" and "possible"
"""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files

NOTHING = "nothing"  # every topic's meaning for a phrase that is known and says nothing


@dataclass(frozen=True)
class Topic:
    label: str
    about: str
    meanings: dict[str, str]  # their labels
    phrases: dict[str, list[str]]  # by meaning
    other_words: dict[str, list[str]]  # by label
    roles: dict[str, list[str]]  # both kinds of list, by the name that the code uses


def _load(name: str) -> Topic:
    data = tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))
    meanings, words = data["meanings"], data["words"]
    roles = {
        role: re.split(r",\s+", group["phrases"].strip())
        for role, group in (meanings | words).items()
    }
    return Topic(
        label=data["label"],
        about=data["about"],
        meanings={meaning: group["label"] for meaning, group in meanings.items()},
        phrases={meaning: roles[meaning] for meaning in meanings},
        other_words={group["label"]: roles[role] for role, group in words.items()},
        roles=roles,
    )


TOPICS = {name: _load(name) for name in ("diagnosis", "place", "indication", "extent")}
