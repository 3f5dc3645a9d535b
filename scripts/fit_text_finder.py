"""Fit the shipped text finder on HyperKvasir's stills, with made-up text printed over them.

Usage: python scripts/fit_text_finder.py HYPERKVASIR/images
"""

import argparse
from pathlib import Path

from rich.progress import track

from inference.pictures.printed_text import TEXT_FINDER
from inference.storage import save_head
from inference.training.text_finder import fit_text_finder

# From Debian's fonts-dejavu, -liberation, -freefont-ttf, -open-sans, -unifont and -wqy-microhei.
_FONTS = [
    "DejaVuS*.ttf",
    "Liberation*-Regular.ttf",
    "Liberation*-Bold.ttf",
    "Free[MS]*.ttf",
    "OpenSans-*[dtr].ttf",
    # The only ones with Chinese and Korean, and the only one that looks like a bitmap.
    *["unifont.otf", "wqy-microhei.ttc"] * 7,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", type=Path, help="a folder for each class")
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--out", type=Path, default=TEXT_FINDER)
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    stills = sorted(arguments.images.glob("*/*.jpg"))
    families = [sorted(arguments.fonts.rglob(pattern)) for pattern in _FONTS]
    if not stills or not all(families):
        parser.exit(2, "Name HyperKvasir's images, and install the fonts that this script lists.\n")
    finder = fit_text_finder(
        stills,
        [font for family in families for font in family],
        name=TEXT_FINDER.name,
        steps=arguments.steps,
        seed=arguments.seed,
        track=track,
    )
    save_head(finder, arguments.out)
    print(f"Wrote {finder.name} to {arguments.out}.")


if __name__ == "__main__":
    main()
