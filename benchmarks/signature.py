"""The small signature on two public cohorts, and the coverage of its AUC's interval in simulation. Prints Markdown."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from prediction import CANCERSEEK, DATA, folder_of, lb
from threadpoolctl import threadpool_limits
from timing import prepare

from lb_assets.cohort.prediction.labels import Labels
from lb_assets.cohort.prediction.metrics import auc, auc_interval
from lb_assets.cohort.prediction.nesting import deal_folds
from lb_assets.cohort.signature.candidates import Measured
from lb_assets.cohort.signature.selection import MOST_SIZE, SMALLEST, Sizes, choose, path_nest

NEW_PEOPLE, SHIFTED, COHORTS = 1000, 5, 200
SETTINGS = [(40, 100, 0), (100, 1000, 0), (40, 100, 1), (100, 100, 0.7)]  # people, features, shift in SD


def show_cohorts(work: Path) -> None:
    loy = shutil.copytree(DATA / "tables/cfrna_loy2024", work / "loy", ignore=shutil.ignore_patterns("auth*", "*.md"))
    runs = {
        "CancerSEEK": [folder_of("cancerseek", work / "cancerseek"), *CANCERSEEK, "--signature-size", 9],
        "Loy": [loy, "--case", "MISC", "--signature-size", 8],
    }
    print("| Cohort | Markers | AUC (95% CI) | Full model | Paired p | Sensitivity at 99% | Specificity |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, arguments in runs.items():
        own = lb("run", *arguments, "--budget", 0, out=work / "out" / name)[0]["signature"]
        cells = [
            f"{name}, {own['evaluation']}",
            str(len(own["features"])),
            "{:.3f} ({:.3f} to {:.3f})".format(own["auc"], *own["auc_ci"]),
            f"{own['full_auc']:.3f}",
            f"{own['p']:.2g}",
            *(f"{share:.1%}" if (share := own[f"{key}_at_99"]) else "" for key in ("sensitivity", "specificity")),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def trial(people: int, features: int, shift: float, seed: int) -> list[float]:
    """The cross-validated AUC, the true AUC of the folds' signatures, and whether the interval holds that."""
    everyone = np.arange(people + NEW_PEOPLE)
    values = np.random.default_rng([seed, people, features]).normal(size=(len(everyone), features))
    values[::2, :SHIFTED] += shift
    labels, names = Labels(everyone % 2 == 0, everyone.astype(str)), [*map(str, range(features))]
    no_limits = np.full((2, features), np.nan)
    rows, new = everyone[:people], everyone[people:]
    measured = Measured("m", "plain", names, names, values, values, np.zeros(len(everyone)), None, no_limits)
    sizes, folds = Sizes(min(MOST_SIZE, people // 4), SMALLEST), deal_folds(labels[rows], people * features)
    nest, scores, areas = path_nest([measured], labels, [], sizes, folds), np.empty(people), []
    for fold in np.unique(folds).tolist():
        test, choice = folds == fold, choose(nest, labels[rows], SMALLEST, fold)
        scores[test] = choice.path.scores(rows[test])[:, choice.size - 1]
        areas.append(auc(choice.path.scores(new)[:, choice.size - 1], labels.is_case[new]) if shift else 0.5)
    area, low, high = auc_interval(scores, labels.is_case[rows], labels.people[rows], cross_validated=True)
    return [area, truth := float(np.mean(areas)), low < truth < high]


def show_coverage() -> None:
    print("\n| People | Features | Shift | Estimated AUC | True AUC | Covered |\n|--:|--:|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for people, features, shift in SETTINGS:
            area, truth, covered = np.mean([trial(people, features, shift, seed) for seed in range(COHORTS)], axis=0)
            print(f"| {people} | {features} | {shift} | {area:.3f} | {truth:.3f} | {covered:.1%} |", flush=True)


if __name__ == "__main__":
    prepare()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LB_HOME"] = str(Path(scratch) / "home")
        show_cohorts(Path(scratch))
    show_coverage()
