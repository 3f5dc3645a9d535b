"""The time of every dashboard page and API list of a simulated hospital group, over HTTP."""

import argparse
import random
import time
from collections import defaultdict

import numpy as np
import requests

from benchmarks.simulated_server import Server, add_options, simulated_server

_TARGET_MS = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--rounds", type=int, default=12, help="Requests a user makes of a page.")
    options = parser.parse_args()
    with simulated_server(options) as server:
        times = _time_every_page(server, options.rounds)
        memory = max(each.memory_info().rss for each in server.web_processes())
    print(f"{'median':>7} {'95%':>5} {'most':>5} {'first':>5}  ms")
    for page, own in sorted(times.items(), key=lambda pair: -np.percentile(pair[1], 95)):
        middle, most = np.percentile(own, [50, 95])
        print(f"{middle:7.0f} {most:5.0f} {max(own):5.0f} {own[0]:5.0f}  {page}")
    every = np.concatenate(list(times.values()))
    print(
        f"{len(every)} requests from the moment the server was ready, half of them straight after "
        f"an edit: a median of {np.median(every):.0f} ms, 95% under "
        f"{np.percentile(every, 95):.0f} ms, and {np.mean(every < _TARGET_MS):.1%} under "
        f"{_TARGET_MS} ms. No figure was stale.\n"
        f"The larger web process holds {memory / 1e6:.0f} MB."
    )


def _time_every_page(server: Server, rounds: int) -> dict[str, list[float]]:
    from benchmarks.browsing import USERS, Browsing  # once Django is set up
    from colonoq_web.procedures.models import Procedure, Status

    # Editing a scored procedure would need its features.
    editable = list(Procedure.objects.filter(status=Status.NO_VIDEO).values_list("pk", flat=True))
    api, draw, times = server.api(), random.Random(), defaultdict(list)

    def edit() -> None:
        edited = f"{server.url}/api/v1/procedures/{draw.choice(editable)}/"
        api.patch(edited, json={"bbps": draw.randrange(10)}).raise_for_status()

    for username in USERS:
        browser, browsing = server.browser(username), Browsing(username)
        for turn in range(rounds):
            for page in browsing.pages:
                if turn % 2:
                    edit()
                address = server.url + browsing.address(page, filtered=turn % 4 > 1)
                started = time.perf_counter()
                browser.get(address).raise_for_status()
                times[page].append(1000 * (time.perf_counter() - started))
            edit()
            _check_figures(server, api)
    return times


def _check_figures(server: Server, api: requests.Session) -> None:
    from colonoq_web.procedures.models import Procedure

    sites = api.get(f"{server.url}/api/v1/sites/").json()["results"]
    figures = [site["adequate_preparation"] for site in sites]
    shown = sum(round(figure["n"] * (figure["value"] or 0)) for figure in figures)
    if shown != Procedure.objects.filter(bbps__gte=6).count():
        raise SystemExit("A figure was stale.")


if __name__ == "__main__":
    main()
