"""Live Q in a terminal."""

from collections.abc import Iterable

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from inference.clock import format_clock
from inference.features import Validity
from inference.live.scorer import Reading
from inference.quality.model import SIMULATED_NOTE, QualityModel

_STARTER_NOTE = (
    "The starter model rates how clear the view is. It is not fitted to polyp detection, "
    "so it gives no chance of detection."
)
_CAUTION = "Not validated, and not for use in patient care. Ctrl-C ends."


def notes_on(model: QualityModel) -> list[str]:
    notes = [_STARTER_NOTE] if model.kind == "starter" else []
    return [*notes, f"{model.name}: {SIMULATED_NOTE}"] if model.simulated else notes


def show_gauge(readings: Iterable[Reading], model: QualityModel) -> None:
    """Redrawn in place in a terminal; elsewhere, a line for each sample."""
    console = Console()
    notes = [*notes_on(model), _CAUTION]
    if not console.is_terminal:
        print(*notes, sep="\n", flush=True)
        for reading in readings:
            measures = [f"{label} {text}" for label, text, _ in _measures(reading, model)]
            print(
                format_clock(reading.t_s), *measures, _state(reading, model), sep="  ", flush=True
            )
        return
    with Live(console=console, auto_refresh=False) as live:
        for reading in readings:
            live.update(_panel(reading, model, notes), refresh=True)


def _panel(reading: Reading, model: QualityModel, notes: list[str]) -> Panel:
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column()
    table.add_column(justify="right", width=4)
    table.add_column(ratio=1)
    for label, text, share in _measures(reading, model):
        bar = ProgressBar(1, share, complete_style="blue", finished_style="blue")
        table.add_row(label, text, bar)
    lines = [Text(_state(reading, model)), *(Text(note, "dim") for note in notes)]
    return Panel(Group(table, *lines), title=Text(f"{format_clock(reading.t_s)}  {model.name}"))


def _measures(reading: Reading, model: QualityModel) -> list[tuple[str, str, float]]:
    """Each measure's label, value and share of its bar."""
    measures = [
        (f"Q ({model.window_s:g} s)", f"{reading.q:.2f}", reading.q),
        ("Q (this picture)", f"{reading.q_frame:.2f}", reading.q_frame),
    ]
    if model.kind != "starter":
        chance = reading.detection
        text = "-" if chance is None else f"{chance:.0%}"
        measures.append(("Chance of detection", text, chance or 0))
    return measures


def _state(reading: Reading, model: QualityModel) -> str:
    if reading.cluster is None:
        state = "No picture"
    elif not reading.in_body:
        state = "Outside the body"
    elif reading.validity == Validity.FROZEN:
        state = "The picture is frozen"
    elif reading.parked:
        state = "The scope is parked"
    else:
        # A model folder may come from anywhere, and its names must not steer the terminal.
        state = "".join(filter(str.isprintable, model.cluster_names[reading.cluster]))
    return state + (f" ({reading.dropped} s dropped to keep up)" if reading.dropped else "")
