"""Classifiers on four public cohorts, through `lb run` and `lb predict`. Prints Markdown."""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import LB, ROOT, measure, prepare, publish

DATA = ROOT.parent / "shared" / "data"
CANCERSEEK = ["--label", "Tumor type", "--control", "Normal", "--features", "Ω score"]
# The file, its label column, and the options that say what its columns are.
COHORTS = {
    "delfi": ("fragments/griffin_cohorts/delfi_features.tsv.gz", "status", ["--label", "status"]),
    "lucas": ("fragments/griffin_cohorts/lucas_features.tsv.gz", "status", ["--label", "status"]),
    "lucas_delfi": ("fragments/lucas_delfi/lucas157_features.csv.gz", "type", []),
    "cancerseek": ("tables/cancerseek/aar3247_Suppl. Excel_seq3_v1.xlsx", "Tumor type", CANCERSEEK),
}
# Its title, and the AUC that its authors give.
PUBLISHED = {
    "delfi": ("DELFI, Griffin features", "0.939"),
    "lucas": ("LUCAS, Griffin features", "0.759"),
    "lucas_delfi": ("LUCAS, DELFI features", "0.936, tuned on its own folds"),
    "cancerseek": ("CancerSEEK, 39 proteins and Ω", "0.911, from their scores"),
}


def lb(*arguments: object, out: Path) -> tuple[dict, float]:
    """The summary, and the CPU seconds."""
    cost = measure([LB, *arguments, "--out", out])
    return json.loads((out / "summary.json").read_text()), cost.cpu


def folder_of(name: str, folder: Path) -> Path:
    folder.mkdir(parents=True)
    shutil.copyfile(DATA / COHORTS[name][0], folder / Path(COHORTS[name][0]).name)
    return folder


def read_table(name: str) -> pl.DataFrame:
    path = DATA / COHORTS[name][0]
    return pl.read_csv(path, separator="\t" if ".tsv" in path.suffixes else ",", infer_schema=False)


def write_table(table: pl.DataFrame, folder: Path) -> Path:
    folder.mkdir(parents=True)
    table.write_csv(folder / "features.tsv", separator="\t")
    return folder


def shuffled_auc(name: str, work: Path, seed: int) -> float:
    """A table has its label column shuffled. The workbook stays as it is, and gets a shuffled sheet."""
    _, label, options = COHORTS[name]
    folder = work / f"{name}-shuffled-{seed}"
    if name == "cancerseek":
        samples = pl.read_csv(work / "out" / name / "samples.tsv", separator="\t", infer_schema=False)
        sheet = samples.filter(status="ok").select("sample_id", shuffled=pl.col("label").shuffle(seed))
        sheet.write_csv(path := folder_of(name, folder) / "shuffled.csv")
        options = ["--sheet", path, "--label", "shuffled", *options[2:]]
    else:
        write_table(read_table(name).with_columns(pl.col(label).shuffle(seed)), folder)
    return lb("run", folder, *options, "--budget", 0, out=work / "out" / folder.name)[0]["models"][0]["auc"]


def show_cohorts(work: Path, shuffles: int) -> None:
    print("| Cohort | AUC (95% CI) | Sensitivity at 99% | Specificity | Mean shuffled AUC | CPU s | Confounders |")
    print("|---|--:|--:|--:|--:|--:|---|")
    lines = ["| Cohort (cases, controls) | AUC (95% CI) | Authors' AUC | With shuffled labels |"]
    lines.append("|---|--:|--:|--:|")
    for name, (_, _, options) in COHORTS.items():
        summary, cpu = lb("run", folder_of(name, work / name), *options, out=work / "out" / name)
        model, null = summary["models"][0], [shuffled_auc(name, work, seed) for seed in range(shuffles)]
        cells = [
            name,
            "{:.3f} ({:.3f} to {:.3f})".format(model["auc"], *model["auc_ci"]),
            *(
                f"{share:.1%}" if (share := model[f"{key}_at_99"]) is not None else ""
                for key in ("sensitivity", "specificity")
            ),
            f"{np.mean(null):.3f} ({min(null):.3f} to {max(null):.3f})" if null else "",
            f"{cpu:.0f}",
            ", ".join(finding["columns"][0] for finding in summary["findings"] if finding["kind"] == "confounder"),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        people = pl.read_csv(work / "out" / name / "tables" / "model_performance.tsv", separator="\t").row(
            0, named=True
        )
        title = f"{PUBLISHED[name][0]} ({people['cases']:,}, {people['controls']:,})"
        lines.append(f"| {title} | {cells[1]} | {PUBLISHED[name][1]} | {cells[4].partition(' ')[0]} |")
    print()
    publish("prediction", "\n".join(lines))


def show_shifts(work: Path) -> None:
    print("\n| Trained on | Scored | AUC | cohort_shift |\n|---|---|--:|---|")
    studies = [("lucas", "delfi")]
    for name in ("delfi", "lucas"):
        table = read_table(name).sample(fraction=1, shuffle=True, seed=0)
        first, second = (write_table(table[half::2], work / f"{name}-half-{half + 1}") for half in (0, 1))
        lb("run", first, *COHORTS[name][2], "--budget", 0, out=work / "out" / first.name)
        studies.append((first.name, second.name))
    for trained, scored in studies:
        options = ["--label", "status", "--budget", 0]
        summary, _ = lb("predict", work / "out" / trained, work / scored, *options, out=work / "scored" / scored)
        raised = any(finding["kind"] == "cohort_shift" for finding in summary["findings"])
        print(f"| {trained} | {scored} | {summary['models'][0]['auc']:.3f} | {'yes' if raised else 'no'} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=3, help="Runs with shuffled labels for each cohort.")
    shuffles = parser.parse_args().shuffles
    prepare()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LB_HOME"] = str(Path(scratch) / "home")
        show_cohorts(Path(scratch), shuffles)
        show_shifts(Path(scratch))


if __name__ == "__main__":
    main()
