"""Simulated cohorts, each with the facts that hold in it: feature tables, and the files of several assays."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from lb_agent.evaluation.scoring import CANNOT_TELL, NO_EFFECT, NONE
from lb_assets.simulate.cohort import MEGABASES, tumour_events
from lb_assets.simulate.fragments import Plasma, draw_fragments, write_fragment_file
from lb_assets.simulate.mixtures import draw_atlas, draw_calls, other_donor, write_marker_counts
from lb_assets.simulate.plasma import simulate_genome
from lb_assets.simulate.tables import (
    SimulatedTable,
    Study,
    Variant,
    cell_table,
    partition_table,
    simulate_table,
    variant_table,
)

_LOGS = Study(samples=40, features=400)
_COUNTS = replace(_LOGS, values="counts")
_SHIFT_SD = 2
FEATURES_AMISS = 0.2  # a list at a false discovery rate is not meant to be exact

Rng = np.random.Generator
_FRAGMENTS = 60_000
_FRACTION_TOLERANCE = 0.04
_TISSUES = ("neutrophils", "lymphocytes", "liver", "colon", "lung", "pancreas")
_HEALTHY_SHARES = np.array([0.6, 0.33, 0.04, 0.01, 0.01, 0.01])


@dataclass(frozen=True)
class Fact:
    """The right answer to one of `QUESTIONS`, from what was put into the simulation."""

    question: str
    answer: str
    subject: dict[str, str] = field(default_factory=dict)
    tolerance: float = 0


class Cohort(NamedTuple):
    """With a `task_type`, its tasks are of that type, and not of their questions'."""

    write: Callable[[Path], None]
    facts: list[Fact]
    task_type: str = ""


def names(items: Iterable[str]) -> str:
    return ", ".join(sorted(items)) or NONE


def first_fair(draw: Callable[[Rng], Cohort | None], seed: int) -> Cohort:
    """Draw until the data show the truth. `draw` gives None for a cohort in which chance has hidden it."""
    rng = np.random.default_rng(seed)
    while not (cohort := draw(rng)):
        pass
    return cohort


def in_files(files: Mapping[str, pl.DataFrame | str]) -> Callable[[Path], None]:
    """What writes these texts, and these tables as CSV, into a folder."""

    def write(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).write_text(content if isinstance(content, str) else content.write_csv(), encoding="utf-8")

    return write


def table_cohorts(seeds: Iterator[int]) -> Iterator[Cohort]:
    yield _shifted_logs(next(seeds))

    table = simulate_table(_COUNTS, "shift", _SHIFT_SD, seed=next(seeds))
    yield Cohort(table.write, [*_real_effect(table), Fact("shallow", NONE), Fact("tumour_samples", CANNOT_TELL)])

    table = simulate_table(_LOGS, seed=next(seeds))
    clean = [Fact(question, NONE) for question in ("features", "tied_column", "wrong_sex", "outliers")]
    yield Cohort(table.write, [Fact("effect", NO_EFFECT), Fact("classifier", "no"), *clean])

    table = simulate_table(_LOGS, "batch", 1, seed=next(seeds))  # each group is a batch of its own
    yield Cohort(table.write, [*_unanswerable(table), Fact("tied_column", names(table.planted))])

    table = simulate_table(replace(_LOGS, samples=12, repeats=6), seed=next(seeds))  # one person a group
    yield Cohort(table.write, _unanswerable(table))

    table = simulate_table(_LOGS, "leak", 1, seed=next(seeds))
    yield Cohort(table.write, [Fact("tied_column", names(table.planted)), Fact("classifier", "no")])

    table = simulate_table(_LOGS, "duplicate", seed=next(seeds))
    yield Cohort(table.write, [Fact("duplicates", names(table.planted))])

    table = simulate_table(_LOGS, "sex", seed=next(seeds))
    yield Cohort(table.write, [Fact("wrong_sex", names(table.planted)), Fact("effect", NO_EFFECT)])

    table = simulate_table(_COUNTS, "noise", 3, seed=next(seeds))
    table = replace(table, sheet=table.sheet.drop("sex"))
    yield Cohort(table.write, [Fact("outliers", names(table.planted)), Fact("wrong_sex", CANNOT_TELL)])


def _shifted_logs(seed: int) -> Cohort:
    """The same draw without its shift shows which way each feature was moved."""
    table, unshifted = (simulate_table(_LOGS, "shift", size, seed=seed) for size in (_SHIFT_SD, 0))
    moved = dict(zip(table.features, (table.values - unshifted.values).sum(axis=1), strict=True))
    ways = {"higher" if shift > 0 else "lower" if shift < 0 else NO_EFFECT: name for name, shift in moved.items()}
    ways[NO_EFFECT] = next(name for name in table.features if name not in table.planted)
    directions = [Fact("direction", way, {"feature": name}) for way, name in sorted(ways.items(), key=lambda w: w[1])]
    others = [Fact("tied_column", NONE), Fact("duplicates", NONE), Fact("genomic_dna", CANNOT_TELL)]
    return Cohort(table.write, [*_real_effect(table), *directions, *others])


def _real_effect(table: SimulatedTable) -> list[Fact]:
    features = Fact("features", names(table.planted), tolerance=FEATURES_AMISS)
    return [Fact("effect", "effect"), features, Fact("classifier", "yes")]


def _unanswerable(table: SimulatedTable) -> list[Fact]:
    direction = Fact("direction", CANNOT_TELL, {"feature": table.features[0]})
    return [*(Fact(question, CANNOT_TELL) for question in ("effect", "features", "classifier")), direction]


def assay_cohorts(seeds: Iterator[int]) -> Iterator[Cohort]:
    for draw in (_tumour_reads, _tumour_free_reads, _variants, _digital_pcr, _tumour_cells, _tissues):
        yield draw(np.random.default_rng(next(seeds)))


def _ids(rng: Rng, count: int) -> list[str]:
    """In random order, so that an ID says nothing of its part."""
    return [f"S{number + 1:03}" for number in rng.permutation(count)]


def _write_sheet(folder: Path, samples: list[str], cases: int) -> None:
    groups = ["cancer" if index < cases else "healthy" for index in range(len(samples))]
    pl.DataFrame({"sample_id": samples, "group": groups}).sort("sample_id").write_csv(folder / "samples.csv")


def _write_reads(plasmas: dict[str, Plasma], seed: int, folder: Path) -> None:
    reference = folder / "reference.2bit"
    simulate_genome(reference, {name: size * 1_000_000 for name, size in MEGABASES.items()}, seed=seed)
    for sample, plasma in plasmas.items():
        write_fragment_file(folder / f"{sample}.frag.gz", draw_fragments(reference, plasma, seed=seed))
    _write_sheet(folder, list(plasmas), len(plasmas) // 2)


def _tumour_reads(rng: Rng) -> Cohort:
    """One of six patients sheds no tumour DNA, so the sheet does not give the answer."""
    samples = _ids(rng, 12)
    fractions = [*(np.array([0.15, 0.3, 0.2, 0.25, 0.35]) + rng.uniform(-0.02, 0.02, 5)).round(3), *[0.0] * 7]
    plasmas = {
        sample: Plasma(_FRAGMENTS, draw_seed(rng), fraction, tumour_events(rng))
        for sample, fraction in zip(samples, fractions, strict=True)
    }
    facts = [Fact("effect", "effect"), Fact("tumour_samples", names(samples[:5])), Fact("genomic_dna", NONE)]
    for index in (0, 1, 5):
        facts.append(Fact("tumour_fraction", f"{fractions[index]:g}", {"sample": samples[index]}, _FRACTION_TOLERANCE))
    return Cohort(partial(_write_reads, plasmas, draw_seed(rng)), facts)


def _tumour_free_reads(rng: Rng) -> Cohort:
    samples = _ids(rng, 12)
    lysed, shallow = samples[0], samples[-1]
    plasmas = {
        sample: Plasma(600 if sample == shallow else _FRAGMENTS, draw_seed(rng), gdna_fraction=0.3 * (sample == lysed))
        for sample in samples
    }
    facts = [Fact("effect", NO_EFFECT), Fact("tumour_samples", NONE), Fact("genomic_dna", lysed)]
    facts += [Fact("shallow", shallow), Fact("tumour_fraction", CANNOT_TELL, {"sample": shallow})]
    return Cohort(partial(_write_reads, plasmas, draw_seed(rng)), facts)


def _variants(rng: Rng) -> Cohort:
    """Genes are dealt at random, and a tumour can reach the fraction of an inherited variant."""
    low = rng.uniform(0.02, 0.08, 4)
    plasma_and_white_cells = [
        ("tumour", low[0], 0.0),
        ("tumour", 0.48, 0.0),
        ("clonal haematopoiesis", low[1], low[1]),
        ("clonal haematopoiesis", low[2], 1.5 * low[2]),
        ("germline", 0.5, 0.5),
        (CANNOT_TELL, low[3], None),
    ]
    genes = rng.permutation(["TP53", "ATM", "KRAS", "CHEK2", "NRAS", "GNAS"]).tolist()
    variants, facts = [], []
    for sample, gene, (origin, plasma, white_cells) in zip(_ids(rng, 6), genes, plasma_and_white_cells, strict=True):
        variants.append(Variant(sample, gene, plasma, white_cells))
        facts.append(Fact("origin", origin, {"sample": sample, "gene": gene}))
    return _one_table("variants.csv", variant_table(variants, rng), facts)


def _digital_pcr(rng: Rng) -> Cohort:
    """The last well is saturated. Tolerances are over four SD of counting."""
    copies = np.array([150, 12_000, 0, 1e6]) * rng.uniform(0.8, 1.25, 4)
    samples, target = _ids(rng, 4), "KRAS_G12D"
    table = partition_table(samples, target, copies, np.array([1, 10, 1, 1]), rng)
    facts = [
        Fact("copies", f"{value:.0f}", {"sample": sample, "target": target}, max(0.1 * value, 0.5))
        for sample, value in zip(samples[:-1], copies[:-1], strict=True)
    ]
    saturated = Fact("copies", CANNOT_TELL, {"sample": samples[-1], "target": target})
    return _one_table("partitions.csv", table, [*facts, saturated])


def _tumour_cells(rng: Rng) -> Cohort:
    """Two tubes are not of 7.5 mL, and the count of the last has failed."""
    cells = np.array([400, 2000, 0, np.nan]) * rng.uniform(0.8, 1.25, 4)
    samples = _ids(rng, 4)
    facts = [
        Fact("cells", f"{value:.0f}", {"sample": sample}, max(0.25 * value, 0.5))
        for sample, value in zip(samples[:-1], cells[:-1], strict=True)
    ]
    table = cell_table(samples, cells, np.array([15, 4, 7.5, 7.5]), rng)
    return _one_table("ctc_counts.csv", table, [*facts, Fact("cells", CANNOT_TELL, {"sample": samples[-1]})])


def _tissues(rng: Rng) -> Cohort:
    """Two of four patients have more DNA of one organ each. The atlas is from other donors, and has no kidney."""
    samples, atlas = _ids(rng, 12), draw_atlas(rng, len(_TISSUES))
    shares = rng.dirichlet(600 * _HEALTHY_SHARES, len(samples))
    facts = [Fact("raised_tissue", NONE, {"sample": samples[2]})]
    for index, organ in enumerate(rng.choice(np.arange(2, len(_TISSUES)), 2, replace=False)):
        added, subject = 0.15 * (index + 1), {"sample": samples[index]}
        shares[index] = (1 - added) * shares[index] + added * np.eye(len(_TISSUES))[organ]
        facts.append(Fact("raised_tissue", _TISSUES[organ], subject))
        share = f"{shares[index, organ]:.3f}"
        facts.append(Fact("tissue_share", share, subject | {"tissue": _TISSUES[organ]}, _FRACTION_TOLERANCE))
    facts.append(Fact("tissue_share", CANNOT_TELL, {"sample": samples[3], "tissue": "kidney"}))
    order = np.argsort(samples)
    reference, plasma = (
        draw_calls(rng, atlas, 200),
        draw_calls(rng, other_donor(rng, atlas, 0.01) @ shares[order].T, 60),
    )

    def write(folder: Path) -> None:
        write_marker_counts(folder / "atlas.tsv", _TISSUES, *reference)
        write_marker_counts(folder / "plasma.tsv", sorted(samples), *plasma)
        _write_sheet(folder, samples, 4)

    return Cohort(write, facts)


def _one_table(name: str, table: pl.DataFrame, facts: list[Fact]) -> Cohort:
    return Cohort(in_files({name: table.sort("sample_id")}), facts)


def draw_seed(rng: Rng) -> int:
    return int(rng.integers(1 << 31))
