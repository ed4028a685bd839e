"""The figure of a feature table: its samples on their first two principal components."""

from collections.abc import Iterator

import polars as pl

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.plots import Drawing, draw_groups, new_figure
from lb_assets.cohort.projection import principal_components


def draw_figures(cohort: Cohort) -> Iterator[Drawing]:
    for matrix in cohort.matrices.values():
        if matrix.info.assay == "feature_table" and (projection := principal_components(matrix.values)):
            scores, shares = projection
            groups = cohort.groups(matrix.samples)
            figure, (axes,) = new_figure(height=3.6)
            draw_groups(axes, scores[:, 0], scores[:, 1], groups, cohort.colours())
            axes.set(xlabel=f"PC1 ({shares[0]:.0%} of variance)", ylabel=f"PC2 ({shares[1]:.0%})")
            table = pl.DataFrame(
                {"sample_id": matrix.samples, "group": groups, "pc1": scores[:, 0], "pc2": scores[:, 1]}
            )
            caption = "One point for each sample, on standardised features. The labels played no part."
            yield Drawing(
                f"pca_{matrix.info.name}", f"Principal components of {matrix.info.title}", caption, figure, table
            )
