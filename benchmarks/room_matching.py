"""How many recordings find their procedures by room and time, in simulated days of two rooms.

python -m benchmarks.room_matching [--days N] [--seed N] [--arriving videos|procedures] [KIND...]

Each day stands alone: the matcher is told nothing of the recorder's clock on other days.
"""

import argparse

from benchmarks.simulated_days import KINDS, UNSEEN_KINDS, tally


def main() -> None:
    kinds = KINDS | UNSEEN_KINDS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(map(repr, kinds)))
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--arriving", choices=["videos", "procedures"], help="one at a time")
    given = parser.parse_args()
    print("| Kind of day | Recordings | Matched, with ends | Wrong | Matched, without | Wrong |")
    for name in given.kinds or kinds:
        cells = []
        for with_ends in (True, False):
            counts = tally(
                kinds[name],
                days=given.days,
                seed=given.seed,
                with_ends=with_ends,
                arriving=given.arriving or "together",
            )
            undone = f" ({counts['taken back']} taken back)" if given.arriving else ""
            cells += [f"{counts['right'] / counts['due']:.1%}", f"{counts['wrong']}{undone}"]
        print(f"| {name} | {counts['due']:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
