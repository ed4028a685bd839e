"""A figure as a PNG and an SVG file, from one layout; and the key by which an unchanged figure is known."""

import hashlib
import io
import marshal
import pickle
import warnings
from itertools import compress
from pathlib import Path
from types import FunctionType
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cbook import CallbackRegistry
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, ScaledTranslation, Transform, TransformNode
from numpy.typing import NDArray

_SCREEN_DPI, _PRINT_DPI = 130, 300
_MAX_VECTOR_POINTS = 5000  # a denser cloud is an image inside the SVG, as journals ask
# Text stays text, for an editor to change, and equal figures give equal files.
_SVG_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "plasmagraph"}


def write_figure(figure: Figure, png: Path) -> None:
    """Write `png`, and the SVG beside it. The figure is laid out once, and is of no use afterwards."""
    with warnings.catch_warnings(), mpl.rc_context(_SVG_STYLE):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.set_dpi(_SCREEN_DPI)
        canvas = FigureCanvasAgg(figure)
        for axes in figure.axes:
            axes.spines[:].set_in_layout(False)
            for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
                if axis.get_visible():
                    axes.add_artist(_MeasuredAxis(axis)).set_clip_on(False)
                    axis.set_visible(False)
        # `savefig` would draw everything once more, only to lay it out.
        canvas.print_png(png, metadata={"Software": None}, pil_kwargs={"compress_level": 2})
        figure.set_layout_engine("none")
        figure.set_dpi(_PRINT_DPI)
        for axes in figure.axes:
            for image in axes.images:
                image.set_interpolation("none")  # so that each cell is stored once, and stays sharp
            for points in axes.collections:
                points.set_rasterized(points.get_rasterized() or np.size(points.get_offsets()) > 2 * _MAX_VECTOR_POINTS)
        FigureCanvasSVG(figure).print_svg(png.with_suffix(".svg"), metadata={"Creator": None, "Date": None})


class _MeasuredAxis(Artist):
    """Stands in for an axis, with its ticks and labels as they are now, wherever the layout moves the panel.

    An axis chooses and measures its ticks again whenever it is asked anything, which is most of a figure's cost.
    """

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.set_zorder(axis.get_zorder())
        box = axis.get_tightbbox(for_layout_only=True)
        self._corners = [] if box is None else [_pinned(axis.axes, corner) for corner in box.get_points()]
        texts = [axis.label, axis.get_offset_text()]
        for text in texts:
            place = _pinned(axis.axes, text.get_transform().transform(text.get_position()))
            text.set(transform=place, position=(0, 0))
        ticks, scale = [*axis.get_major_ticks(), *axis.get_minor_ticks()], axis.get_transform().transform
        low, high = sorted(scale(axis.get_view_interval()))
        places, slack = scale(np.array([tick.get_loc() for tick in ticks], float)), 1e-9 * (high - low)
        self._parts = [*compress(ticks, (places >= low - slack) & (places <= high + slack)), *texts]

    def get_tightbbox(self, renderer: RendererBase | None = None) -> Bbox | None:
        return Bbox([corner.transform((0, 0)) for corner in self._corners]) if self._corners else None

    def draw(self, renderer: RendererBase) -> None:
        for part in self._parts:
            part.draw(renderer)


def _pinned(axes: Axes, pixel: NDArray) -> Transform:
    """A transform whose origin is at `pixel` now, and keeps its distance from the nearest point of the panel."""
    nearest = np.clip(axes.transAxes.inverted().transform(pixel), 0, 1)
    inches = axes.figure.dpi_scale_trans
    across, up = inches.inverted().transform(pixel - axes.transAxes.transform(nearest))
    return ScaledTranslation(*nearest, axes.transAxes) + ScaledTranslation(across, up, inches)  # type: ignore[call-arg]


def figure_key(figure: Figure, code: str) -> str | None:
    """A hash of all that is in a figure that was not written yet; its table would miss its titles, colours and marks.

    `code` is the key of the code that draws it. None if it holds something that cannot be hashed.
    """
    try:
        _ContentPickler(content := io.BytesIO()).dump((mpl.__version__, code, figure))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return hashlib.sha256(content.getbuffer()).hexdigest()


class _ContentPickler(pickle.Pickler):
    """For hashing only. It leaves out what differs between equal figures, and takes local functions too."""

    def reducer_override(self, one: Any) -> Any:
        if isinstance(one, TransformNode):
            return tuple, (), (type(one).__name__, vars(one) | {"_parents": None})  # which are listed by address
        if isinstance(one, CallbackRegistry):
            return tuple, ()
        if isinstance(one, FunctionType) and "<" in one.__qualname__:
            cells = [cell.cell_contents for cell in one.__closure__ or ()]
            return tuple, (), (marshal.dumps(one.__code__, 2), one.__defaults__, cells)
        return NotImplemented
