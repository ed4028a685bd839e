"""Values past a detection limit: measurements are kept, and limits that follow the label give no finding."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from assay_stages import measured
from prediction_cohorts import cohort, matrix, names, study
from scipy import special, stats

from lb_assets.cohort.censoring import fit_distributions, keyed_cells
from lb_assets.cohort.exploration.strongest import draw_group_features
from lb_assets.cohort.exploration.summaries import sample_quantiles
from lb_assets.cohort.limits import at_limits, changed_cells, fill_limits
from lb_assets.cohort.matrix_files import write_matrix
from lb_assets.cohort.prediction.frozen import predict
from lb_assets.cohort.prediction.learners import fit_learners
from lb_assets.cohort.prediction.metrics import auc
from lb_assets.cohort.prediction.panels import join_draws, make_panels, source_input
from lb_assets.cohort.prediction.stored import read_model, train_model, write_model
from lb_assets.cohort.stats.effects import contrast_all, matrix_effects
from lb_assets.cohort.units import comparison_units
from lb_assets.stages.prediction import read_training_rows
from lb_assets.workspace.outputs import save_table

# The shares under the lower limit and under the upper one, on the cases' plate and on the controls'.
PLATES = {
    "light": {"lower": (0.1, 0)},
    "heavy": {"lower": (0.9, 0.5)},
    "upper too": {"lower": (0.5, 0.1), "upper": (0.95, 0.7)},
    "correlated": {"lower": (0.8, 0.05), "correlation": 0.6},
    "not stated": {"lower": (0.5, 0.1), "stated": False},
    "neither stated": {"lower": (0.5, 0.1), "upper": (0.95, 0.7), "stated": False},
}


def plated(count, lower, upper=(1, 1), *, stated=True, correlation=0, shift=0, seed=0):
    """A filled matrix of 20 features. The even samples are the cases, in which the first three move by `shift`."""
    random = np.random.default_rng(seed)
    true = np.sqrt(correlation) * random.normal(size=count) + np.sqrt(1 - correlation) * random.normal(size=(20, count))
    true[:3, ::2] += shift
    low, high = (np.resize(special.ndtri(shares), count) for shares in (lower, upper))
    sides = (true > high).astype(np.int8) - (true < low)
    values, sides = at_limits(np.where(sides == 0, true, true.clip(low, high) if stated else np.nan), sides)
    raw = replace(matrix(values, names(count, "S0")), sides=sides)
    return fill_limits(raw, [column % 2 for column in range(count)])


@pytest.mark.parametrize("plates", PLATES.values(), ids=PLATES)
def test_limits_that_follow_the_label_give_no_effect_and_no_auc(plates):
    data = cohort(plated(200, **plates))
    table = contrast_all(data, comparison_units(data))
    assert not matrix_effects(table)["finding"].any()
    assert table["padj_rank"].min() > 0.015
    (panel,) = make_panels(data, data.sample_ids)
    new = cohort(plated(2000, seed=1, **plates))
    own = new.compared_matrices[0]
    inputs = source_input(panel.sources[0], own, join_draws(new, [own], new.sample_ids))
    scores = fit_learners(panel.inputs["proteins"], panel.labels).score(inputs)
    assert max(auc(column, np.arange(2000) % 2 == 0) for column in scores.T) < 0.55


@pytest.mark.parametrize("plates", [{"lower": (0.5, 0.1)}, {"lower": (0.4, 0.4), "stated": False}])
@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_an_effect_and_all_measurements_are_kept(plates, shift):
    filled = plated(200, shift=shift, **plates)
    assert changed_cells(filled)["measured"].count() == 0
    np.testing.assert_array_equal(filled.values[filled.sides == 0], filled.reported[filled.sides == 0])
    assert not (filled.values > filled.reported).any()
    data = cohort(filled)
    table = contrast_all(data, comparison_units(data))[:3]
    assert (table["padj"] < 1e-3).all() and (table["difference"].sign() == np.sign(shift)).all()


def test_the_distribution_is_scipys_of_censored_data():
    random = np.random.default_rng(0)
    true, limits = random.gamma(3, size=3000), random.choice([0.5, 1.5, 3], 3000)
    values, sides = np.maximum(true, limits), -(true < limits).astype(np.int8)
    knots, scores = fit_distributions(keyed_cells(values[None], sides[None], ["x"], names(3000))).curves[0][:, 1:-2]
    mirrored = stats.ecdf(stats.CensoredData.right_censored(-values, sides < 0))
    np.testing.assert_allclose(special.ndtr(scores), mirrored.sf.evaluate(-knots), atol=0.01)


def test_a_sample_scores_the_same_alone_renamed_and_from_the_file(tmp_path):
    data = cohort(plated(60, (0.5, 0.1), correlation=0.5, shift=1.5))
    (panel,) = make_panels(data, data.sample_ids)
    write_model(tmp_path / "model.json", train_model(data, panel))
    model = read_model(tmp_path / "model.json")
    stored = model.sources[0].distributions
    numbers = np.concatenate([stored.means, *(curve[0] for curve in stored.curves.values())])
    trained = data.compared_matrices[0]
    assert stored.loadings.size and not np.isin(numbers, trained.reported[trained.sides == 0]).any()

    new = plated(20, (0.4, 0.3), seed=1)
    together = predict(model, cohort(new), new.samples).scores["proteins"]
    two = replace(new, samples=["b", "a"], values=new.reported[:, [7, 2]], sides=new.sides[:, [7, 2]], reported=None)
    np.testing.assert_allclose(
        predict(model, cohort(fill_limits(two)), ["b", "a"]).scores["proteins"], together[[7, 2]]
    )


def test_nothing_is_learned_from_held_out_samples():
    first, other = plated(80, (0.5, 0.1)), plated(80, (0.9, 0.7), seed=1)
    is_late = np.arange(80) >= 60
    values, sides = np.where(is_late, other.reported, first.reported), np.where(is_late, other.sides, first.sides)
    scores = []
    for own in (first, fill_limits(replace(first, values=values, sides=sides))):
        (panel,) = make_panels(cohort(own), own.samples)
        number = np.array([own.samples.index(draw.samples[0]) for draw in panel.draws])
        found = panel.held_out_scores(test := number >= 50, 3)
        scores.append(found["proteins"][number[test] < 60])
    np.testing.assert_allclose(*scores)


def test_one_limit_changes_no_other_sample(shared_cases, tmp_path):
    data, result = measured(shared_cases / "one_limit", tmp_path, "feature_table", validation="cohort=external")
    given = pl.read_csv(shared_cases / "one_limit" / "markers.csv", infer_schema=False)
    (own,) = data.compared_matrices
    np.testing.assert_array_equal(own.measured[0], given["CEA"].cast(pl.Float64, strict=False))
    assert "1 value lay past a detection limit. 1 counted as missing" in " ".join(result.notes)
    assert contrast_all(data, comparison_units(data))["p"][0] < 1e-39
    validation, crossed = study(data, tmp_path / "models")[1]["model_performance"]["auc"]
    assert validation > 0.98 and crossed > 0.94


def censored_text(true, limits):
    return np.where(
        true < limits, np.char.add("<", np.broadcast_to(limits, true.shape).astype(str)), true.round(3).astype(str)
    )


def write_study(folder, features, cells, **sheet):
    folder.mkdir()
    samples = names(cells.shape[1])
    pl.DataFrame({"name": features} | dict(zip(samples, cells.T, strict=True))).write_csv(folder / "table.csv")
    sheet = {"group": ["cancer", "healthy"] * (len(samples) // 2)} | sheet
    pl.DataFrame({"sample_id": samples} | sheet).write_csv(folder / "samples.csv")
    return folder


@pytest.mark.parametrize("is_marked", [True, False])
def test_metabolites_are_not_normalised_by_their_limits(tmp_path, is_marked):
    true, limits = np.random.default_rng(0).lognormal(5, 1, (60, 120)), np.tile([120, 40], 60)
    cells = censored_text(true, limits) if is_marked else np.where(true < limits, limits / 2, true.round(3))
    folder = write_study(tmp_path / "in", [f"HMDB{n:07}" for n in range(60)], cells)
    data, _ = measured(folder, tmp_path, "metabolites")
    table = contrast_all(data, comparison_units(data))
    assert data.matrices["metabolites"].info.units == "quotient"
    assert table["padj"].min() > 0.05 and abs(table["difference"].mean()) < 0.1
    assert data.tables["metabolites_detection_limits"]["limit"].count() == pytest.approx(
        (true < limits).sum(), rel=0 if is_marked else 0.01
    )


def test_plates_show_unstated_limits_that_the_label_does_not(tmp_path):
    true, plate = np.random.default_rng(0).lognormal(2, 1, (12, 160)), np.arange(160) // 80
    cells = np.where(true < np.array([2, 8])[plate], "ND", true.round(3).astype(str))
    data, result = measured(write_study(tmp_path / "in", names(12, "M"), cells, plate=plate), tmp_path, "feature_table")
    values, moved = data.compared_matrices[0].values, data.tables["detection_limits"]["measured"]
    assert stats.mannwhitneyu(values[:, :80].ravel(), values[:, 80:].ravel()).pvalue > 0.01
    assert moved.max() < 10 and f"{moved.count()} measured values took a limit" in " ".join(result.notes)


def test_training_samples_are_known_again_despite_their_draws(tmp_path):
    own = plated(40, (0.5, 0.1))
    study(cohort(own), tmp_path)
    write_matrix(tmp_path, own)
    save_table(tmp_path, "detection_limits", changed_cells(own))
    model = read_model(tmp_path / "model.json")
    copy = replace(own, samples=names(40, "Q"), reported=own.reported.round(3))
    assert all(predict(model, cohort(copy), copy.samples, read_training_rows(tmp_path, model)).shared)
    others = replace(plated(40, (0.5, 0.1), seed=1), samples=copy.samples)
    assert not any(predict(model, cohort(others), copy.samples, read_training_rows(tmp_path, model)).shared)


def test_no_draw_is_published_or_shown_as_a_samples_value(tmp_path):
    true, limits = np.random.default_rng(0).lognormal(2, 1, (3, 40)).round(3), np.tile([9.0, 3.0], 20)
    cells = censored_text(true, limits)
    cells[2] = np.where(np.arange(40) % 2, "ND", (true[2] + 20).round(3).astype(str))
    stated = np.vstack([np.maximum(true[:2], limits), np.where(np.arange(40) % 2, np.nan, true[2] + 20)])
    data, _ = measured(write_study(tmp_path / "in", ["A", "B", "C"], cells), tmp_path, "feature_table")
    (own,) = data.compared_matrices
    assert set(data.tables["detection_limits"]["analysed_as"]) == {"draw", "limit"}
    np.testing.assert_allclose(pl.read_parquet(next(tmp_path.rglob("matrices/table.parquet")))[:, 1:], stated)
    np.testing.assert_allclose(sample_quantiles(own)["median"], np.nanmedian(np.log2(stated), axis=0))
    table = contrast_all(data, comparison_units(data))
    assert table["padj"][2] < 1e-3 and table["difference"][2] > 0
    for feature, sample, value in draw_group_features(data, table).table["feature_id", "samples", "value"].rows():
        np.testing.assert_allclose(value, np.log2(stated["ABC".index(feature), own.samples.index(sample)]))


def test_findings_hang_on_no_order_and_hardly_on_the_draws():
    first = plated(60, (0.6, 0.1), shift=1.2)
    rows, columns = (np.random.default_rng(0).permutation(count) for count in first.values.shape)
    at, samples = np.ix_(rows, columns), [first.samples[column] for column in columns]
    shuffled = replace(first, samples=samples, values=first.reported[at], sides=first.sides[at])
    same = fill_limits(replace(shuffled, features=[first.features[row] for row in rows]), list(columns % 2))
    np.testing.assert_allclose(same.values, first.values[at])
    redrawn = fill_limits(replace(first, values=first.reported, features=names(20, "other")), [0, 1] * 30)
    t = [contrast_all(data, comparison_units(data))["t"] for data in map(cohort, (first, redrawn))]
    assert (redrawn.values != first.values).any() and (t[0] - t[1]).abs().max() < 0.4


def typed(count, less, seed=0, **plates):
    """As `plated`, with each limit as a plain number, and a lower one `less` than it is. Also the true sides."""
    marked = plated(count, seed=seed, **plates)
    return matrix(marked.reported - less * (marked.sides < 0), marked.samples), marked.sides


@pytest.mark.parametrize(("plates", "less"), [("heavy", 0), ("upper too", 0), ("correlated", 1)])
def test_limits_typed_as_numbers_give_no_effect_and_no_auc(plates, less):
    plain, sides = typed(200, less, **PLATES[plates])
    data = cohort(filled := fill_limits(plain, [0, 1] * 100, may_pile=True))
    assert (np.sign(filled.sides) == sides).mean() > 0.99
    assert not matrix_effects(contrast_all(data, comparison_units(data)))["finding"].any()
    (panel,) = make_panels(data, data.sample_ids)
    new = typed(2000, less, seed=1, **PLATES[plates])[0]
    draws = join_draws(cohort(new), [new], new.samples)
    inputs = source_input(panel.sources[0], new, draws)
    scores = fit_learners(panel.inputs["proteins"], panel.labels).score(inputs)
    assert max(auc(column, np.arange(2000) % 2 == 0) for column in scores.T) < 0.56
    np.testing.assert_allclose(source_input(panel.sources[0], fill_limits(new, may_pile=True), draws), inputs)
    np.testing.assert_allclose(source_input(panel.sources[0], new, draws[4:5]), inputs[4:5])


TIED = {
    "rounded": lambda random, true: true.round(),
    "rounded in half the samples": lambda random, true: np.where(np.arange(200) % 2, true.round(), true.round(2)),
    "counts": lambda random, true: random.negative_binomial(0.5, 0.1, true.shape),
    "scores": lambda random, true: random.integers(0, 4, true.shape) * random.integers(0, 21, true.shape) * 5,
    "shares": lambda random, true: random.poisson(3, true.shape) / random.integers(30, 60, true.shape),
    "medians for gaps": lambda random, true: np.where(random.random(true.shape) < 0.15, np.median(true), true),
    "one floor for all": lambda random, true: true.clip(8),
    "triplicates": lambda random, true: true[:, np.arange(200) // 3],
}


@pytest.mark.parametrize("tie", TIED.values(), ids=TIED)
def test_other_ties_are_measurements(tie):
    random = np.random.default_rng(0)
    own = matrix(tie(random, random.lognormal(2.5, 0.7, (30, 200))).astype(float), names(200))
    own = replace(own, info=own.info.model_copy(update={"scale": "abundance"}))
    assert fill_limits(own, may_pile=True) is own


def test_cancerseeks_piles_are_the_cells_that_its_authors_starred(shared_data):
    plain = pl.read_csv(shared_data / "tables/reference/cancerseek_log2_input.csv.gz", infer_schema_length=None)
    path = shared_data / "tables/cancerseek/CancerSEEK_s6_protein_conc.csv"
    raw = pl.read_csv(path, infer_schema=False, encoding="utf8-lossy").sort("Sample ID #")
    starred = raw.select(pl.col(plain.columns[2:]).str.contains(r"\*").fill_null(False)).to_numpy().T
    found = fill_limits(matrix(plain.sort("sample")[:, 2:].to_numpy().T, names(len(plain))), may_pile=True).sides != 0
    assert found[starred].mean() > 0.85 and found[~starred].mean() < 0.01
