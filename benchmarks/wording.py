"""How many texts the wording rules misread or leave waiting, and how long they take.

A batch is a text file of labelled cases, as in tests/web/importing/wording/batches/. The rules have
been mended on those, so only a batch of your own tells how they do on new words.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from colonoq_web.importing.wording import Rules

BATCHES = sorted((Path(__file__).parents[1] / "tests/web/importing/wording/batches").glob("*.txt"))
WAIT = "wait"
_DISTINCT_TEXTS = 150_000


class Case(NamedTuple):
    topic: str
    label: str
    place: str
    text: str


def cases(batch: Path) -> Iterator[Case]:
    """Under a line such as [diagnosis], each is "label | text" or "label | place | text"."""
    topic = ""
    for line in batch.read_text("utf-8").splitlines():
        if line.startswith("["):
            topic = line.strip("[]")
        elif line and not line.startswith("#"):
            label, *place, text = (cell.strip() for cell in line.split("|"))
            yield Case(topic, label, "".join(place), text.replace("\\n", "\n"))


def reading(rules: Rules, case: Case) -> str:
    if case.topic == "diagnosis":
        return rules.jar(case.place, case.text).histology or WAIT
    if case.topic == "indication":
        indicated = rules.indication(case.text)
        return WAIT if indicated.unread else indicated.value or "none"
    return {True: "yes", False: "no", None: WAIT}[rules.extent(case.text)]


def _score(rules: Rules, batch: Path, *, show: bool) -> None:
    for topic in ("diagnosis", "indication", "extent"):
        read = [(case, reading(rules, case)) for case in cases(batch) if case.topic == topic]
        missed = [(case, got) for case, got in read if got != case.label]
        waits = sum(got == WAIT for _, got in missed)
        decidable = sum(case.label != WAIT for case, _ in read)
        if read:
            print(
                f"{batch.name} {topic}: {len(missed) - waits} of {len(read)} misread; "
                f"{waits} of the {decidable} that a person can decide wait"
            )
        for case, got in missed if show else ():
            print(f"    {got}, not {case.label}: {case.place} | {case.text!r}")


def _seconds(read: Callable[[str], object], texts: list[str]) -> float:
    start = time.process_time()
    for text in texts:
        read(text)
    return time.process_time() - start


def _time(rules: Rules) -> None:
    def read(text: str) -> object:
        return rules.jar("Sigmoid colon, polyp", text)

    texts = [case.text for batch in BATCHES for case in cases(batch) if case.topic == "diagnosis"]
    distinct = [f"{texts[n % len(texts)]}. {n}" for n in range(_DISTINCT_TEXTS)]
    each = _seconds(read, distinct) / len(distinct)
    plain = _seconds(lambda text: re.findall(r"\w+", text.casefold()), distinct) / len(distinct)
    print(
        f"A diagnosis takes {each * 1e6:.0f} µs, {each / plain:.0f} times splitting it into words"
    )
    cell = " ".join(texts * 10)
    short, long = (_seconds(read, [cell[:size]] * 20) for size in (10_000, 100_000))
    print(f"A cell of 100 kB takes {long / 20 * 1e3:.0f} ms, {long / short:.0f} times one of 10 kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="*", type=Path, help="default: the shipped ones, timed")
    parser.add_argument("--show", action="store_true", help="list the texts that were missed")
    arguments = parser.parse_args()
    rules = Rules()
    for batch in arguments.batches or BATCHES:
        _score(rules, batch, show=arguments.show)
    if not arguments.batches:
        _time(rules)


if __name__ == "__main__":
    main()
