"""Take the README's screenshots from `colonoq demo`. Needs the dev extra, and Chromium."""

import io
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, ViewportSize, sync_playwright

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"

_SCREEN: ViewportSize = {"width": 1366, "height": 850}
_CHROMIUMS = ("chromium", "chromium-browser", "chromium-headless-shell")
_CHARTS_DRAWN = (
    "() => [...document.querySelectorAll('.chart')].every((c) => c.querySelector('svg'))"
)


@contextmanager
def running_demo() -> Iterator[tuple[str, str]]:
    """Its address and its password."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "colonoq_web", "demo", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            said = ""
            for line in demo.stdout or ():
                said += line
                if "is running at" in line:
                    break
            if not (password := re.search(r"Password: (\S+)", said)):
                raise SystemExit("The demo did not start.")
            yield f"http://127.0.0.1:{port}", password[1]
        finally:
            demo.terminate()


def save(page: Page, name: str) -> None:
    """The first screen, which has the notice of simulated data."""
    page.wait_for_function(_CHARTS_DRAWN)
    page.wait_for_load_state("networkidle")
    Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(
        IMAGES / f"{name}.png", optimize=True
    )


def take_screenshots(address: str, password: str) -> None:
    chromium = next(filter(None, map(shutil.which, _CHROMIUMS)), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-lcd-text"])
        page = browser.new_page(viewport=_SCREEN, base_url=address)
        page.set_default_timeout(120_000)
        page.goto("/sign-in/")
        page.get_by_label("User name").fill("manager")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        page.locator("#comparison").wait_for()
        save(page, "overview")
        page.locator(".attention a").first.click()
        page.locator("#suggestion").wait_for()
        save(page, "physician")
        for name, path in (("scorecard", "/indicators/"), ("sign-off", "/audits/2/")):
            page.goto(path)
            save(page, name)

        scored = page.request.get("/api/v1/procedures/?status=scored").json()["results"]
        marked = (each for each in scored if each["score"]["inspection_q_offline"])
        with_polyps = next(each for each in marked if each["polyps"] in (2, 3))
        page.goto(f"/procedures/{with_polyps['id']}/")
        save(page, "procedure")


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with running_demo() as (demo_address, demo_password):
        take_screenshots(demo_address, demo_password)
