"""One legend for all panels of a figure."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lb_assets.cohort.plots import short

_MAX_ENTRIES = 15


def add_group_legend(figure: Figure, colours: dict[str, str]) -> None:
    if 1 < len(colours) <= _MAX_ENTRIES:
        handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
        labels = [short(group, 18) for group in colours]
        figure.legend(handles, labels, loc="outside upper right", ncols=5, handletextpad=0, borderpad=0)
