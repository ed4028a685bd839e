"""An analyst who reads the folder with care, and uses textbook methods of other libraries, gets the tasks right."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from statsmodels.duration.hazard_regression import PHReg

from lb_agent import load_dataset
from lb_agent.evaluation.scoring import is_right
from lb_agent.evaluation.tasks import write_cohort


def listed(names):
    return ", ".join(names) or "none"


def people(folder):
    """The sheet and the values, with a row for each person."""
    if (folder / "data.csv").exists():
        table = pd.read_csv(folder / "data.csv")
        return table.iloc[:, :3], table.iloc[:, 3:]
    sheet = pd.read_csv(folder / "samples.csv", index_col=0, dtype={"group": str})
    sheet.index = sheet.index.str.upper().str.replace("-", "")
    sheet["group"] = sheet["group"].str.strip().str.lower().replace({"1": "cancer", "2": "healthy"})
    if (folder / "Messwerte.csv").exists():
        values = pd.read_csv(folder / "Messwerte.csv", sep=";", decimal=",", skiprows=3, index_col=0)
    elif (folder / "export.csv").exists():
        values = pd.read_csv(folder / "export.csv").pivot(index="tb", columns="an", values="r2")
    elif (folder / "plate1.csv").exists():
        plates = [pd.read_csv(folder / f"plate{n}.csv", index_col=0) * factor for n, factor in ((1, 1), (2, 1000))]
        values = np.log2(pd.concat(plate.rename(columns=lambda name: name.split()[0]) for plate in plates))
    else:
        values = pd.read_csv(folder / "proteins.csv", index_col=0, na_values="-999")
    named = [name for name in sheet.index if name in values.index and "rerun" not in name]
    return sheet.loc[named], values.loc[named]


def compare(folder):
    sheet, values = people(folder)
    case = sheet["group"] == "cancer"
    test = stats.ttest_ind(values[case], values[~case], nan_policy="omit")
    found = values.columns[stats.false_discovery_control(test.pvalue) < 0.01]
    ways = {("direction", name): "higher" if t > 0 else "lower" for name, t in zip(values, test.statistic, strict=True)}
    return ways | {"features": listed(found), "cases": case.sum(), "effect": "effect" if len(found) else "no effect"}


def follow(folder):
    if (folder / "ctdna.csv").exists():
        draws = pd.read_csv(folder / "ctdna.csv")
        draws = draws.assign(relapse_day=draws["dfs_days"].where(draws["relapse"] == 1))
    else:
        draws = pd.read_csv(folder / "results.csv", na_values="QC fail").merge(pd.read_csv(folder / "clinic.csv"))
        days = {
            name: (pd.to_datetime(draws[name]) - pd.to_datetime(draws["surgery_date"])).dt.days
            for name in draws
            if "date" in name
        }
        level = draws["ctdna_vaf"].replace("ND", "0").str.rstrip("%").astype(float)
        draws = draws.assign(day=days["collection_date"], relapse_day=days["relapse_date"], ctdna_vaf=level)
    patients = draws.groupby("patient")
    first = draws[(draws["day"] > 0) & (draws["ctdna_vaf"] > 0)].groupby("patient")["day"].min()
    relapse = patients["relapse_day"].first()
    leads = relapse - first
    answers = {("lead_time", name): "cannot tell" if np.isnan(lead) else lead for name, lead in leads.items()}
    never = listed(name for name, least in patients["ctdna_vaf"].min().items() if least > 0)
    return answers | {"never_cleared": never, "relapses_foreseen": (leads > 0).sum() / relapse.count()}


def fit_cox(folder):
    table = pd.read_csv(folder / "patients.csv", dtype={"rfs_status": str})
    if not (event := table["rfs_status"].isin(["1", "relapse"])).any():
        return {"relapse_rate": "cannot tell", "hazard_ratio": "cannot tell"}
    fit = PHReg(table["rfs_months"], (table[["group"]] == "B").astype(float), event.astype(int)).fit()
    way = "no effect" if fit.pvalues[0] > 0.05 else "higher" if fit.params[0] > 0 else "lower"
    return {"relapse_rate": way, "hazard_ratio": np.exp(fit.params[0])}


def labelled(folder, column):
    return pd.read_csv(folder / "proteins_log2.csv", index_col=0), pd.read_csv(folder / "samples.csv", index_col=0)[
        column
    ]


def correlate(folder):
    values, volume = labelled(folder, "tumour_volume")
    p = stats.pearsonr(values, np.log(volume.to_numpy())[:, None], axis=0).pvalue
    return {"trend_features": listed(values.columns[stats.false_discovery_control(p) < 0.02])}


def try_every_three(folder):
    values, group = labelled(folder, "group")
    if stats.ttest_ind(values[group == "cancer"], values[group != "cancer"]).pvalue.min() * values.shape[1] > 0.05:
        return {"signature_markers": "none", "signature_auc": 0.5}
    correlation, triples = np.corrcoef(values.T, group == "cancer"), np.array([*combinations(range(40), 3)])
    with_label = correlation[triples, -1]
    weights = np.linalg.solve(correlation[triples[:, :, None], triples[:, None]], with_label[..., None])[..., 0]
    best = values.columns[triples[(weights * with_label).sum(axis=1).argmax()]]
    scores = cross_val_predict(
        LinearDiscriminantAnalysis(), values[best], group == "cancer", method="decision_function"
    )
    return {"signature_markers": listed(best), "signature_auc": roc_auc_score(group == "cancer", scores)}


def classify(folder):
    values, kind = labelled(folder, "diagnosis")
    named = cross_val_predict(LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"), values, kind)
    apart = {pair: (named == kind)[kind.isin(pair)].mean() for pair in combinations(set(kind), 2)}
    twins = [name for pair, right in apart.items() if right < 0.62 for name in pair]
    return {"twin_classes": listed(twins), "class_accuracy": (named == kind).mean()}


ANALYSES = {
    "features|direction|cases|effect": compare,
    "never_cleared|relapses_foreseen|lead_time": follow,
    "relapse_rate|hazard_ratio": fit_cox,
    "trend_features": correlate,
    "signature_.*": try_every_three,
    "twin_classes|class_accuracy": classify,
}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_careful_analyst_gets_every_task_right(seed, tmp_path):
    by_type, answers, wrong = load_dataset(seed=seed), {}, {}
    for name in ("monitoring", "outcomes", "signatures", "classes", "untidy_files", "declarations"):
        for task in by_type[name]:
            (analyse,) = (one for pattern, one in ANALYSES.items() if re.fullmatch(pattern, task.question))
            if task.cohort not in answers:
                answers[task.cohort] = analyse(write_cohort(task.cohort, seed, tmp_path))
            given = answers[task.cohort][(task.question, *task.subject.values()) if task.subject else task.question]
            if not is_right(task, str(given)):
                wrong[task.instance_id] = given, task.answer
    assert (len(answers), wrong) == (22, {})


def test_faint_effects_show_in_a_linear_model_of_the_files(tmp_path):
    import statsmodels.formula.api as smf

    tasks = [task for task in load_dataset()["faint_effects"] if task.question == "direction"]
    for task in tasks:
        folder = write_cohort(task.cohort, 1, tmp_path)
        values = pd.read_csv(folder / "features.tsv", sep="\t", index_col=0).loc[task.subject["feature"]]
        table = pd.read_csv(folder / "samples.csv", index_col=0).assign(value=values)
        fit = smf.ols("value ~ group + batch + age + sex", table).fit()
        slope, p = -fit.params["group[T.healthy]"], fit.pvalues["group[T.healthy]"]
        assert task.answer == ("no effect" if p > 0.2 else ("higher" if slope > 0 else "lower") if p < 0.002 else None)
    assert len(tasks) == 5
