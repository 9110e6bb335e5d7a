"""Line plots in panels, beside the page that shows them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

_COLOURS = [*(f"C{number}" for number in range(10)), "black"]
_MARKERS = "osD^vPX*<>h"
_COLUMNS = 2


def plot(
    page: Path,
    name: str,
    panels: Mapping[str, Mapping[str, Sequence[float]]],
    x: Sequence[float],
    x_label: str,
    y_label: str,
    *,
    log: str,
) -> str:
    """Returns the Markdown that shows it. A line has the same colour and marker in every panel."""
    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(3 + 3.8 * columns, 0.6 + 2.9 * rows), layout="constrained")
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    drawn = {}
    for position, (title, lines) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, position, title=title, xlabel=x_label, ylabel=y_label)
        for label, values in lines.items():
            style = labels.index(label)
            colour = _COLOURS[style % len(_COLOURS)]
            marker = _MARKERS[style % len(_MARKERS)]
            (drawn[label],) = axes.plot(x, values, color=colour, marker=marker, markersize=4, linewidth=1.2)
        if any(math.isfinite(value) for values in lines.values() for value in values):
            axes.set(**{f"{log}scale": "log"})
        axes.set_xticks(x, [str(tick) for tick in x])
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
    figure.legend(drawn.values(), drawn, loc="outside right upper", fontsize="small")
    file = page.with_name(f"{page.stem}-{name}.png")
    figure.savefig(file, dpi=90)
    return f"![{y_label} (vertical); {x_label} (horizontal)]({file.name})"
