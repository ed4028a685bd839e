"""Another person's DNA in a sample: alleles that people have, at sites where its own patient has only the other."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lb_assets.assays.molecules.genotypes import MIN_ALLELE_SHARE, MIN_DEPTH

MIN_SITES = 8
MIN_FOREIGN_MOLECULES = 300  # were the whole sample another's, so that 1% would show three
CONTAMINATED_FROM = 0.01
_HOMOZYGOUS_SHARE = 0.8
_PRIOR_PEOPLE = 1  # with each allele once
_SCHEMA = {"contamination_sites": pl.Int64, "contamination": pl.Float64, "contaminated": pl.Boolean}


def estimate_contamination(counts: NDArray, known_bases: NDArray[np.int8], people: list[str]) -> pl.DataFrame:
    """A row for each sample of `counts`, which are by sample, site and base. `people` says whose each sample is."""
    depths = counts.sum(axis=2, keepdims=True)
    shares = (counts / np.maximum(depths, 1)).astype(np.float32)
    is_allele = (shares >= MIN_ALLELE_SHARE).any(axis=0) | (known_bases[:, None] == np.arange(counts.shape[2]))
    rows_of = {person: np.array(people) == person for person in people}
    pooled = {person: counts[rows].sum(axis=0) for person, rows in rows_of.items()}
    dosages = {
        who: np.round(2 * own / np.maximum(own.sum(axis=1, keepdims=True), 1)) / 2 for who, own in pooled.items()
    }
    everyone = sum(dosages.values(), np.zeros(counts.shape[1:]))
    found = []
    for own, person in zip(counts, people, strict=True):
        foreign = is_allele & (shares[rows_of[person]].max(axis=0) < 1 - _HOMOZYGOUS_SHARE)
        usable = (foreign.sum(axis=1) == 1) & (own.sum(axis=1) >= MIN_DEPTH)
        others = (everyone - dosages[person])[usable]
        frequencies = (others[foreign[usable]] + _PRIOR_PEOPLE / 2) / (others.sum(axis=1) + _PRIOR_PEOPLE)
        errors = (own * ~is_allele).sum(axis=1)[usable] / 2
        found.append(_estimate(own[usable][foreign[usable]], errors, own[usable].sum(axis=1) * frequencies))
    return pl.DataFrame(found, _SCHEMA, orient="row")


def _estimate(foreign: NDArray, errors: NDArray, expected: NDArray) -> tuple[int, float | None, bool | None]:
    """`expected` are each site's foreign molecules, were all the DNA another person's."""
    if len(foreign) < MIN_SITES or expected.sum() < MIN_FOREIGN_MOLECULES:
        return len(foreign), None, None
    # A somatic variant or a paralogue raises one site, and contamination many. Cap each at what the next ones show.
    rates = foreign / expected
    cap = 3 * np.sort(rates)[-max(3, len(rates) // 10)]
    excess = np.minimum(foreign, cap * expected + 2) - errors
    share = max(float(excess.sum() / expected.sum()), 0.0)
    spread = np.sqrt(((excess - share * expected) ** 2).sum()) / expected.sum()
    return len(foreign), min(share, 1.0), bool(share >= CONTAMINATED_FROM and share > 2.5 * spread)
