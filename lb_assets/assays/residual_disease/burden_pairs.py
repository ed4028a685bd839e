"""The estimates of tumour burden that a sample has, two by two, on the scale of the tumour fraction."""

from itertools import combinations

import polars as pl

TOLERANCE = 3  # fold: gains, losses and subclones move an allele fraction that far from half the tumour fraction
# The estimate, the ends of its interval, and what turns it into a tumour fraction.
_ESTIMATES = {
    "copy number": ("tumour_fraction", "tumour_fraction_low", "tumour_fraction_high", 1),
    "variants": ("tumour_vaf", "tumour_vaf", "tumour_vaf", 2),
    "residual disease": ("residual_fraction", "residual_fraction_low", "residual_fraction_high", 2),
}


def burden_pairs(samples: pl.DataFrame) -> pl.DataFrame:
    """A row for each sample and two of its estimates, of which at least one shows tumour DNA."""
    estimates = {}
    for name, (*columns, factor) in _ESTIMATES.items():
        if columns[0] in samples:
            value, low, high = (pl.col(column).cast(pl.Float64) for column in columns)
            if name == "variants":  # it has no interval, but says nothing below its limit
                low, high = (
                    pl.when(value >= pl.col("variant_limit")).then(value).otherwise(0),
                    pl.max_horizontal(value, "variant_limit"),
                )
            scaled = {key: (factor * x).clip(0, 1) for key, x in (("fraction", value), ("low", low), ("high", high))}
            estimates[name] = samples.select("sample_id", assay=pl.lit(name), **scaled).drop_nulls()
    pairs = [one.join(other, on="sample_id", suffix="_other") for one, other in combinations(estimates.values(), 2)]
    if not pairs:
        return pl.DataFrame()
    agrees = (pl.col("low") <= TOLERANCE * pl.col("high_other")) & (pl.col("low_other") <= TOLERANCE * pl.col("high"))
    shown = pl.concat(pairs).filter(pl.max_horizontal("low", "low_other") > 0)
    return shown.with_columns(agrees=agrees).sort("assay", "assay_other", "sample_id")
