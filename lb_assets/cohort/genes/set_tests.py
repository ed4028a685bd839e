"""Do the genes of a set differ between the groups more than the other measured genes do?

The gap between the mean z-scores of a set and of the rest has two sources of chance: which genes the set happens to
hold, and which people were sampled. Genes that move together from person to person make the second far larger, and
the model's residuals show by how much (Wu and Smyth 2012). They say nothing of the first, so unlike CAMERA this test
inflates only the second. Where no gene differs, the first is nil, and the test is that of shuffled labels.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse, special

from lb_assets.cohort.data import Matrix, row_blocks
from lb_assets.cohort.stats import linear
from lb_assets.cohort.stats.linear import UNBALANCED, benjamini_hochberg, two_sided_p
from lb_assets.cohort.units import Units

Floats = NDArray[np.float64]
MIN_SET_SIZE = 5
MIN_CARRIERS = 5
_LEADING = 5
_MOST_EVENTS = 10  # that a person counts for, so that one hypermutated tumour does not stand for its group


def set_members(sets: dict[str, list[str]], genes: pl.DataFrame) -> pl.DataFrame:
    """`gene_set` and `feature_id`, from each feature's `gene`s. Both sides are spelt as `symbol_of` spells them."""
    schema = {"gene_set": pl.String(), "gene": pl.List(pl.String)}
    listed = pl.DataFrame({"gene_set": list(sets), "gene": list(sets.values())}, schema).explode("gene")
    members = listed.join(genes, on="gene", maintain_order="left_right")
    return members.select("gene_set", "feature_id").unique(maintain_order=True)


def compare_gene_sets(
    matrix: Matrix, contrast: pl.DataFrame, genes: pl.DataFrame, members: pl.DataFrame, units: Units, design: Floats
) -> pl.DataFrame:
    """Test each set against the other tested features of `genes`. One row a set, the clearest first.

    `contrast` has a row for each of the matrix's. Features of the same genes count once, by their mean, so that a
    gene with many probes has no more weight or luck than another. A set is not tested if it has under five tested
    genes, or leaves under five outside.
    """
    keys = genes.group_by("feature_id").agg(key=pl.col("gene").unique().sort().str.join(";"))
    tested = (
        contrast.with_row_index("row")
        .drop_nulls("p")
        .join(keys, on="feature_id", maintain_order="left")
        .with_columns(gene=pl.col("key").rank("dense").cast(int) - 1)
    )
    names = members["gene_set"].unique(maintain_order=True)
    pairs = members.join(tested, on="feature_id", maintain_order="left").unique(
        ["gene_set", "gene"], maintain_order=True
    )
    total = tested["gene"].n_unique()
    in_set = _indicator(_codes(pairs["gene_set"], names), pairs["gene"].to_numpy(), (len(names), total))
    sizes = in_set.sum(axis=1)
    columns = dict.fromkeys(("mean_difference", "correlation", "t", "p"), np.full(len(names), np.nan))
    leading: list[str | None] = [None] * len(names)
    if (testable := np.minimum(sizes, total - sizes) >= MIN_SET_SIZE).any():
        of_gene = _row_means(_indicator(tested["gene"].to_numpy(), np.arange(len(tested)), (total, len(tested))))
        sides = np.sign(tested["t"].to_numpy())
        scores = of_gene @ (sides * -special.ndtri(np.maximum(tested["p"].to_numpy(), 1e-300) / 2))
        residuals, used = _gene_residuals(matrix, tested["row"].to_numpy(), of_gene, units, design)
        found = _sets_against_rest(scores, residuals[:, used], in_set, design[used], _is_unbalanced(units))
        found["mean_difference"] = _row_means(in_set) @ (of_gene @ tested["difference"].to_numpy())
        columns = {name: np.where(testable, found[name], np.nan) for name in columns}
        titles = _gene_titles(tested, genes)
        for at in np.flatnonzero(np.isfinite(columns["p"])):
            own = in_set.indices[in_set.indptr[at] : in_set.indptr[at + 1]]
            first = own[np.argsort(-np.sign(columns["t"][at]) * scores[own], kind="stable")[:_LEADING]]
            leading[at] = ", ".join(titles[gene] for gene in first)
    return _table(matrix.info.name, names, sizes, columns, leading)


def compare_event_shares(
    name: str, events: pl.DataFrame, members: pl.DataFrame, units: Units, design: Floats
) -> pl.DataFrame:
    """Test the share of each person's events, such as mutations, that lie in a set. The table is that of any matrix.

    `events` has a row for each `sample_id` and `event`, whose `feature_id` is its gene. A share does not rise with a
    person's number of events, and a long gene is as long in both groups. A set needs five people with an event in it.
    """
    unit_of = {sample: unit for unit, own in enumerate(units.members) for sample in own}
    events = events.with_columns(unit=pl.col("sample_id").replace_strict(unit_of, default=None, return_dtype=pl.Int64))
    events = events.drop_nulls("unit").unique(["unit", "event", "feature_id"], maintain_order=True)
    names, people = members["gene_set"].unique(maintain_order=True), len(units.members)
    inside = members.join(events, on="feature_id", maintain_order="left_right")
    once = inside.unique(["gene_set", "unit", "event"])
    hits = _indicator(_codes(once["gene_set"], names), once["unit"].to_numpy(), (len(names), people)).toarray()
    calls = np.bincount(events.unique(["unit", "event"])["unit"].to_numpy(), minlength=people)
    kept = np.minimum(1, _MOST_EVENTS / np.maximum(calls, 1))
    from lb_assets.cohort.stats.proportions import compare_shares  # loads numba

    found = compare_shares(hits * kept, np.tile(calls * kept, (len(names), 1)), units, design)
    testable = ((hits > 0).sum(axis=1) >= MIN_CARRIERS) & found["p"].is_not_null().to_numpy()
    sources = {"mean_difference": "difference", "t": "t", "p": "p"}
    columns = {name: np.where(testable, found[own].to_numpy(), np.nan) for name, own in sources.items()}
    columns["correlation"] = np.full(len(names), np.nan)
    of_cases, of_controls = (1 / max(own.sum(), 1) for own in np.split(calls, [units.cases]))
    weight = pl.when(pl.col("unit") < units.cases).then(of_cases).otherwise(-of_controls)
    sides = pl.DataFrame({"gene_set": names, "side": np.sign(np.nan_to_num(columns["t"]))})
    by_set = sides.join(
        inside.join(sides, on="gene_set", maintain_order="left")
        .group_by("gene_set", "feature_id")
        .agg(lead=(weight * pl.col("side")).sum().round(12))
        .sort("lead", "feature_id", descending=[True, False])
        .group_by("gene_set")
        .agg(pl.len(), leading=pl.col("feature_id").filter(pl.col("lead") > 0).head(_LEADING).str.join(", ")),
        on="gene_set",
        how="left",
        maintain_order="left",
    )
    leading = by_set["leading"].replace("", None).to_list()
    return _table(name, names, by_set["len"].fill_null(0).to_numpy(), columns, leading)


def _is_unbalanced(units: Units) -> bool:
    return max(units.cases, units.controls) > UNBALANCED * min(units.cases, units.controls)


def _sets_against_rest(
    scores: Floats, residuals: Floats, in_set: sparse.csr_array, design: Floats, unbalanced: bool
) -> dict[str, Floats]:
    """`residuals` are scaled so that their products are the covariances of the genes' `scores` between cohorts."""
    total, inside = len(scores), in_set.sum(axis=1)
    outside, own_noise = total - inside, (residuals**2).sum(axis=1)
    freedom = np.full(len(inside), float(min(len(design) - np.linalg.matrix_rank(design), total - 2)))
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = (in_set @ scores / inside - scores.mean()) * total / outside
        sums = in_set @ residuals
        by_person = sums / inside[:, None] - (residuals.sum(axis=0) - sums) / outside[:, None]
        of_people = (by_person**2).sum(axis=1)
        if unbalanced:
            of_people, freedom = _allow_unequal_spread(of_people, freedom, by_person, design)
        weight = 1 / inside + 1 / outside
        pooled = (total * scores.var() - gap**2 * inside * outside / total) / (total - 2)
        of_genes = np.maximum(pooled - residuals.var(axis=0).sum(), 0) * weight
        t = gap / np.sqrt(np.maximum(of_people + of_genes, pooled * weight))
        alone = in_set @ own_noise
        correlation = ((sums**2).sum(axis=1) / alone - 1) / (inside - 1)
    return {"correlation": correlation, "t": t, "p": two_sided_p(t, freedom)}


def _allow_unequal_spread(
    variance: Floats, freedom: Floats, by_person: Floats, design: Floats
) -> tuple[Floats, Floats]:
    """The sandwich estimate, where it is larger: one spread is too small if the smaller group varies more."""
    inverse = np.linalg.pinv(design, rtol=1e-10)
    free = np.maximum(1 - np.einsum("ij,ji->i", design, inverse), 1e-9)
    influence = inverse[0] ** 2 / (inverse[0] ** 2).sum()
    robust = by_person**2 @ (influence / free) * free.sum()
    robust_freedom = np.minimum(freedom, 1 / (influence**2 / free).sum())
    return np.maximum(variance, robust), np.where(robust > variance, robust_freedom, freedom)


def _gene_residuals(
    matrix: Matrix, rows: NDArray, of_gene: sparse.csr_array, units: Units, design: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Each gene's mean of its features' residuals at unit length, and which people have any."""
    means, used, by_feature = np.zeros((of_gene.shape[0], len(design))), np.zeros(len(design), bool), of_gene.tocsc()
    for block in row_blocks(np.broadcast_to(0, (len(rows), len(design))), 1 << 22):
        responses = units.responses(units.average(matrix.values[rows[block]], matrix.samples))
        residuals = np.nan_to_num(linear.residuals(responses, design))
        means += by_feature[:, block] @ (residuals / np.maximum(np.linalg.norm(residuals, axis=1)[:, None], 1e-12))
        used |= np.isfinite(responses).any(axis=0)
    return means, used


def _gene_titles(tested: pl.DataFrame, genes: pl.DataFrame) -> list[str]:
    """The first name of each gene of `tested`, in the order of their numbers."""
    first = genes.unique("feature_id", keep="first").select("feature_id", title="gene")
    named = tested.join(first, on="feature_id", maintain_order="left").unique("gene", keep="first")
    return named.sort("gene")["title"].to_list()


def _codes(cells: pl.Series, levels: pl.Series) -> NDArray:
    return cells.cast(pl.Enum(levels)).to_physical().to_numpy()


def _indicator(rows: NDArray, columns: NDArray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each row and column go together."""
    return sparse.csr_array((np.ones(len(rows)), (rows.astype(int), columns.astype(int))), shape=shape)


def _row_means(counts: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts)


def _table(
    matrix: str, names: pl.Series, sizes: NDArray, columns: dict[str, Floats], leading: list[str | None]
) -> pl.DataFrame:
    numbers = {name: columns[name] for name in ("mean_difference", "correlation", "t", "p")}
    numbers["padj"] = benjamini_hochberg(columns["p"])
    table = pl.DataFrame({"gene_set": names, "genes_tested": sizes.astype(np.int64)} | numbers, nan_to_null=True)
    table = table.with_columns(leading_genes=pl.Series(leading, dtype=pl.String))
    return table.select(pl.lit(matrix).alias("matrix"), pl.all()).sort("p", nulls_last=True, maintain_order=True)
