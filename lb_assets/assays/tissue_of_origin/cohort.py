"""Tissue of origin of a cohort: measures, tables and matrices."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
from scipy.special import stdtr

from lb_assets.assay.contract import Measures
from lb_assets.assay.gathering import people_with_controls
from lb_assets.assay.records import AssayInput, AssayOutput
from lb_assets.assays.tissue_of_origin.contract import LEAST_GOOD_FIT, LEAST_OVERLAP, UNKNOWN
from lb_assets.assays.tissue_of_origin.deconvolution import MOST_FALL, Deconvolution, deconvolve, deconvolve_each
from lb_assets.assays.tissue_of_origin.intake import Observed, observe
from lb_assets.assays.tissue_of_origin.mixture import MIN_TISSUES_FOR_UNKNOWN, Floats
from lb_assets.cohort.data import Matrix, MatrixInfo
from lb_assets.errors import InputError
from lb_assets.formats.methylation.atlas import Atlas, read_atlas
from lb_assets.study.labels import control_classes
from lb_assets.wording import counted, listing

MIN_CONTROLS = 5
_RAISED_P = 0.01  # for a sample, over all its tissues
_LEAST_RISE, _LEAST_SPREAD = 0.01, 0.002


def against_controls(shares: Floats, noise: Floats, people: list[str], is_control: np.ndarray) -> dict[str, Floats]:
    """Samples by components; NaN where under `MIN_CONTROLS` other people are controls. Each person counts once."""
    persons = np.array(people)
    controls = np.unique(persons[is_control])
    usual = np.array([shares[is_control & (persons == person)].mean(axis=0) for person in controls])
    means, highest, z, p = np.full((4, *shares.shape), np.nan)
    for row, person in enumerate(persons):
        if len(others := usual[controls != person]) >= MIN_CONTROLS:
            means[row], highest[row] = others.mean(axis=0), others.max(axis=0)
            # A shallow sample strays further than the controls do, so its own noise counts as well.
            variance = others.var(axis=0, ddof=1) * (1 + 1 / len(others)) + noise[row] ** 2 + _LEAST_SPREAD**2
            z[row] = (shares[row] - means[row]) / np.sqrt(variance)
            p[row] = stdtr(len(others) - 1, -z[row])
    is_raised = (p * shares.shape[1] < _RAISED_P) & (shares > highest) & (shares - means >= _LEAST_RISE)
    raised = np.where(np.isnan(p), np.nan, is_raised)
    return {"control_mean": means, "control_highest": highest, "z": z, "p": p, "raised": raised}


_METHODS = (
    "Levels at the markers of {} were modelled as a mixture of its tissues and of an unknown one with each marker's "
    "median level. Shares were fitted by weighted least squares on the simplex, with overdispersed binomial variances. "
    "An offset of all levels from the atlas's was removed where that fitted better, at p < 0.001. "
    "{} Intervals are from the profile likelihood."
)
_ADAPTED = (
    "Where the residuals of different samples agreed, the atlas's error was fitted as a random effect that they share, "
    "by expectation-maximisation."
)
_LEAST_MARKERS_A_TISSUE = 2
_LEAST_SAMPLES_A_STUDY = 10


def collect(given: AssayInput) -> AssayOutput:
    assert given.settings.atlas, "the contract needs it"
    atlas = read_atlas(given.settings.atlas)
    if not (observed := observe(given, atlas)):
        raise InputError(f"{atlas.name} was not used: no sample has methylation levels.")
    refusals = {own.sample: why for own in observed if (why := own.fault or _too_few_markers(own, atlas))}
    has_controls = bool(_are_controls(given, list(given.sheet)).any())
    batches = _batches([own for own in observed if own.sample not in refusals], has_controls=has_controls)
    failed = {sample: f"Tissue of origin was not assessed: {why}" for sample, why in refusals.items()}
    if not batches:
        first, *others = dict.fromkeys(failed.values())
        failure = first + " samples.tsv has the reason for each other sample." * bool(others)
        return AssayOutput({}, [], [], "", failures=[failure], failed_samples=failed)

    measures: dict[str, Measures] = {}
    names, fractions, halves, adapted, drifted = _components(atlas), [], [], [], 0
    for batch in batches:
        samples = [own.sample for own in batch]
        levels, depth = np.column_stack([own.levels for own in batch]), np.column_stack([own.depth for own in batch])
        # An atlas that was adapted to the cases would carry one patient's tumour into another's result.
        found = (deconvolve_each if has_controls else deconvolve)(atlas.levels, atlas.depth, levels, depth)
        measures |= {own.sample: _measures(atlas, own, found, row) for row, own in enumerate(batch)}
        shares = {"fraction": found.shares, "low": found.low, "high": found.high, "fraction_alone": found.alone}
        fractions.append(
            _long(samples, names, shares | _judge(given, samples, np.where(depth > 0, levels, np.nan), found))
        )
        halves.append(_long(samples, names, {"first_half": found.halves[0], "second_half": found.halves[1]}))
        adapted += samples * found.is_adapted
        drifted += len(samples) * found.has_drifted
    table = pl.concat(fractions).with_columns(pl.col("raised").cast(pl.Boolean))
    accounts = [(o.sample, o.file, o.source, o.markers, o.sample in adapted, refusals.get(o.sample)) for o in observed]
    columns = {"sample_id": str, "file": str, "source": str, "markers": int, "adapted": bool, "not_assessed": str}
    return AssayOutput(
        measures=measures,
        matrices=_matrices(table, names),
        inputs=[],
        tables={
            "tissue_fractions": table,
            "tissue_halves": pl.concat(halves),
            "tissue_samples": pl.DataFrame(accounts, columns, orient="row"),
        },
        notes=_notes(atlas, table, measures, len(adapted), drifted, refusals),
        methods=_METHODS.format(atlas.name, _ADAPTED if adapted else "Each sample was fitted alone."),
        failed_samples=failed,
    )


def _batches(observed: list[Observed], *, has_controls: bool) -> list[list[Observed]]:
    """Samples that are judged or adapted together. Without controls, a large table is a study of its own."""
    sizes, batches = Counter(own.file for own in observed), defaultdict(list)
    for own in observed:
        is_apart = sizes[own.file] >= _LEAST_SAMPLES_A_STUDY and not has_controls
        batches[own.source, own.file * is_apart].append(own)
    return list(batches.values())


def _are_controls(given: AssayInput, samples: list[str]) -> np.ndarray:
    controls = control_classes(given.design)
    return np.array([given.cell(sample, given.design.label) in controls for sample in samples], bool)


def _too_few_markers(own: Observed, atlas: Atlas) -> str:
    total = len(atlas.markers)
    needed = max(int(np.ceil(LEAST_OVERLAP * total)), min(_LEAST_MARKERS_A_TISSUE * len(atlas.tissues), total))
    advice = "are for the same array" if atlas.kind == "probe" else "are on the same genome build and regions"
    return (own.markers < needed) * (
        f"{own.sample} has too low an overlap with {atlas.name}: {own.markers:,} of its {total:,} markers, where "
        f"{needed:,} are needed. Check its depth, and that the two {advice}."
    )


def _components(atlas: Atlas) -> list[str]:
    """A tissue that the atlas itself calls unknown is told from ours."""
    names = [f"{name} (atlas)" if name == UNKNOWN else name for name in atlas.tissues]
    return [*names, UNKNOWN] if len(names) >= MIN_TISSUES_FOR_UNKNOWN else names


def _measures(atlas: Atlas, own: Observed, found: Deconvolution, row: int) -> Measures:
    names, shares = _components(atlas), found.shares[row]
    return {
        "main_tissue": names[shares.argmax()],
        "unknown_fraction": float(shares[-1]) if UNKNOWN in names else None,
        "markers_used": own.markers,
        "marker_overlap": own.markers / len(atlas.markers),
        "level_offset": float(found.offset[row]),
        "atlas_fit": float(found.explained[row]),
        "atlas_residual": float(found.residual[row]),
    }


def _judge(given: AssayInput, samples: list[str], levels: Floats, found: Deconvolution) -> dict[str, Floats]:
    """A control that the atlas does not fit is no reference."""
    is_control = _are_controls(given, samples) & (found.explained >= LEAST_GOOD_FIT)
    controls = {samples[column]: levels[:, column] for column in np.flatnonzero(is_control)}
    return against_controls(found.shares, found.noise, people_with_controls(given, samples, controls), is_control)


def _long(samples: list[str], names: list[str], columns: dict[str, Floats]) -> pl.DataFrame:
    ids = {"sample_id": [sample for sample in samples for _ in names], "tissue": names * len(samples)}
    return pl.DataFrame(ids | {name: values.ravel() for name, values in columns.items()}).fill_nan(None)


def _matrices(table: pl.DataFrame, names: list[str]) -> list[Matrix]:
    """Tests and models take the fractions that no other sample went into, so a frozen model can score one patient."""
    samples = table["sample_id"].unique(maintain_order=True).to_list()
    infos = {
        "fraction": MatrixInfo(name="tissue_fractions", title="Tissue fractions", noun="tissues", compared=False),
        "fraction_alone": MatrixInfo(
            name="tissue_fractions_alone",
            title="Tissue fractions (samples fitted alone)",
            noun="tissues",
            audited=False,
            quantity="Fraction of DNA",
        ),
    }
    return [
        Matrix(info, names, samples, table[column].to_numpy().reshape(len(samples), -1).T.copy())
        for column, info in infos.items()
    ]


def _notes(
    atlas: Atlas,
    table: pl.DataFrame,
    measures: dict[str, Measures],
    adapted: int,
    drifted: int,
    refusals: dict[str, str],
) -> list[str]:
    notes = [f"The atlas is {atlas.name}: {len(atlas.tissues)} tissues at {counted(len(atlas.markers), 'marker')}."]
    if atlas.incomplete:
        notes[0] += f" It lacks a tissue at {atlas.incomplete:,} more, which were left out."
    if len(atlas.tissues) < MIN_TISSUES_FOR_UNKNOWN:
        notes.append("An unknown share was not assessed: two tissues do not show what a third would look like.")
    if offsets := [float(offset) for own in measures.values() if (offset := own["level_offset"])]:
        notes.append(
            f"The levels of {counted(len(offsets), 'sample')} are offset from the atlas's at all markers, typically by "
            f"{np.median(offsets):.1%}, as with another protocol. That was removed; the intervals span both fits."
        )
    if adapted:
        notes.append(
            f"{counted(adapted, 'sample')} depart from the atlas in like ways, and there are no controls, so it was "
            "adapted to them. Their fractions therefore depend on the cohort; fraction_alone in "
            "tables/tissue_fractions.tsv does not."
        )
    if drifted:
        notes.append(
            f"{counted(drifted, 'sample')} were each fitted alone, since an atlas adapted to them took over "
            f"{100 * MOST_FALL:.0f} points from a tissue. Are they from different studies? Choose one with --subset."
        )
    if table["z"].is_null().all():
        notes.append(
            f"No tissue was judged as raised or not: that needs {MIN_CONTROLS} controls that the atlas fits. Without "
            "them, a share does not show that a tissue is there: an absent one can get 10%."
        )
    if refusals:
        notes.append(f"Not assessed in {listing(refusals)}. {next(iter(refusals.values()))}")
    return notes
