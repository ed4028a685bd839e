from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from lb_assets.cohort import plots
from lb_assets.cohort.plots import Drawing, draw_volcano, figure_style, new_figure
from lb_assets.workspace.outputs import save_drawing

pytestmark = pytest.mark.figures


def drawing(*, title="Levels", colour="red", top=30.0, unit="%"):
    figure, (left, right) = new_figure(2)
    left.plot([1, 2, 3], [0.3, top, 2], color=colour)
    left.set(title=title, xlabel="Day", ylabel="Level", yscale="log")
    left.yaxis.set_major_formatter(lambda value, _: f"{value:g}{unit}")
    figure.colorbar(right.imshow([[1, 2], [3, 4]], aspect="auto"), label="Depth")
    return Drawing("levels", "Levels", "", figure, pl.DataFrame({"day": [1, 2, 3]}))


def svg_texts(path):
    return {text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_one_layout_gives_the_picture_that_matplotlib_would_and_an_svg_with_its_text(tmp_path):
    with figure_style():
        ours, plain = drawing(), drawing().figure
        for figure in (ours.figure, plain):  # as an axis may choose other ticks for another length
            figure.axes[0].set_xticks([1, 2, 3])
            figure.axes[1].set(xticks=[0, 1], yticks=[0, 1])
            figure.axes[2].set_yticks([1, 4])
        ours.save(tmp_path / "ours.png")
        plain.set_dpi(130)
        FigureCanvasAgg(plain).print_png(tmp_path / "plain.png")
    first, second = (np.asarray(Image.open(tmp_path / f"{name}.png").convert("L"), int) for name in ("ours", "plain"))
    assert (abs(first - second) > 128).mean() < 0.005
    assert svg_texts(tmp_path / "ours.svg") == {"Levels", "Day", "Level", "Depth", "1%", "10%", *"01234"}


def test_a_stage_draws_a_figure_again_only_if_something_in_it_changed(tmp_path, monkeypatch):
    drawn, folder = [], tmp_path / ".work" / "stages" / "figures"

    def write(_, png):
        drawn.append(png)
        for path in (png, png.with_suffix(".svg")):
            path.write_text(str(len(drawn)))

    def saved(**changes):
        for path in folder.glob("figures/*"):
            path.unlink()
        save_drawing(folder, drawing(**changes), "")
        return [(folder / f"figures/levels.{kind}").read_text() for kind in ("png", "svg")]

    monkeypatch.setattr(plots, "write_figure", write)
    assert saved() == saved() == ["1", "1"]
    changes = {}
    for number, change in enumerate([{"title": "Other"}, {"colour": "blue"}, {"top": 30.1}, {"unit": " ng"}], 2):
        changes |= change  # none of which is in its table
        assert saved(**changes) == [str(number)] * 2


def test_a_dense_volcano_names_its_hits_and_stays_small(tmp_path):
    effects = np.sort(np.random.default_rng(0).normal(size=12_000))[::-1]
    with figure_style():
        figure, (axes,) = new_figure()
        draw_volcano(axes, effects, np.exp(-(effects**2)), abs(effects) > 2, ["ACRBP", "<BEX3>"])
        Drawing("volcano", "", "", figure, pl.DataFrame()).save(tmp_path / "volcano.png")
    assert {"ACRBP", "<BEX3>"} <= svg_texts(tmp_path / "volcano.svg")
    assert (tmp_path / "volcano.svg").stat().st_size < 300_000
