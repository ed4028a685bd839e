"""How often planted effects and faults are found, and how often a clean or an untidy cohort gives a false finding.

Each cohort is written to disk and goes through the product's stages up to `evaluate`. Prints Markdown.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from timing import publish
from untidy import EFFECT, FLAWS, write_untidy

from lb_agent.autopilot.stages import evaluate
from lb_assets.assay.registry import is_finding
from lb_assets.simulate.fragments import Plasma, draw_fragments, resequence, write_fragment_file
from lb_assets.simulate.plasma import simulate_genome
from lb_assets.simulate.tables import Plant, Study, simulate_table
from lb_assets.stages.audits import AUDITS_STAGE
from lb_assets.stages.contrasts import CONTRASTS
from lb_assets.stages.genes import GENES
from lb_assets.stages.models import MODELS
from lb_assets.stages.monitoring import MONITORING
from lb_assets.workspace.outputs import load_tables
from lb_assets.workspace.registry import find_dataset, register
from lb_assets.workspace.stage import run_stage, stage_folder

SAMPLES = 60
FRAGMENTS = 20_000
POOL = 180
MEGABASES = {"chr1": 15, "chr2": 10, "chr3": 10, "chr4": 10, "chrX": 5, "chrY": 3}
STAGES = list(
    dict.fromkeys(own for last in (CONTRASTS, AUDITS_STAGE, MONITORING, GENES) for own in (*last.ancestors(), last))
)

Writer = Callable[[float, Path, int], list[str]]  # size, folder and seed; gives what was planted
Seeds = Callable[[int], range]  # so many that were not used yet


@dataclass(frozen=True)
class Case:
    """The first of `sizes` is the stated one. `kind` is the finding that should be made."""

    title: str
    kind: str
    write: Writer
    sizes: tuple[float, ...]


def write_table(study: Study, plant: Plant | None, size: float, folder: Path, seed: int) -> list[str]:
    table = simulate_table(study, plant, size, seed=seed)
    table.write(folder)
    return table.planted


def write_duplicate(study: Study, size: float, folder: Path, seed: int) -> list[str]:
    return write_table(replace(study, technical_sd=size), "duplicate", 1, folder, seed)


class ReadPool:
    """Healthy donors, each sequenced and scanned once. Cohorts link to their files; a faulty sample is always new."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed, self.reference = folder, seed, folder / "reference.2bit"
        folder.mkdir()
        simulate_genome(self.reference, {name: size * 10**6 for name, size in MEGABASES.items()}, seed=seed)
        rng = np.random.default_rng(seed)
        self.donors = [self._donor(rng) for _ in range(POOL)]

    def write(self, fault: str | None, size: float, folder: Path, seed: int) -> list[str]:
        rng = np.random.default_rng(seed)
        folder.mkdir()
        (folder / self.reference.name).symlink_to(self.reference)
        donors = {f"S{n:03}": self.donors[n] for n in rng.choice(POOL, SAMPLES - bool(fault), replace=False)}
        for sample, donor in donors.items():
            if not (path := self.folder / f"{sample}.frag.gz").exists():
                write_fragment_file(path, draw_fragments(self.reference, donor, seed=self.seed))
            (folder / path.name).symlink_to(path)
        planted = []
        if fault:
            original, extra = next(iter(donors)), f"S{POOL}"
            donors[extra] = {
                "duplicate": lambda: donors[original],
                "depth": lambda: replace(self._donor(rng), fragments=round(size * FRAGMENTS)),
                "gdna": lambda: replace(self._donor(rng), gdna_fraction=size),
            }[fault]()
            fragments, planted = draw_fragments(self.reference, donors[extra], seed=self.seed), [extra]
            if fault == "duplicate":
                # The second run sees `size` of the first one's molecules, and others of the same donor.
                unseen = replace(donors[extra], fragments=round((1 - size) * donors[extra].fragments))
                write_fragment_file(folder / "seen", resequence(fragments, size, seed=seed))
                write_fragment_file(folder / "unseen", draw_fragments(self.reference, unseen, seed=self.seed + 1))
                self._merge([folder / "seen", folder / "unseen"], folder / f"{extra}.frag.tsv")
                planted = [original, extra]
            else:
                write_fragment_file(folder / f"{extra}.frag.gz", fragments)
        sheet = {
            "sample_id": list(donors),
            "group": rng.permutation(["cancer", "healthy"] * (SAMPLES // 2)),
            "batch": rng.choice(["B1", "B2", "B3"], SAMPLES),
            "age": rng.normal(60, 10, SAMPLES).astype(int),
            "sex": [donor.sex for donor in donors.values()],
        }
        pl.DataFrame(sheet).write_csv(folder / "samples.csv")
        return planted

    @staticmethod
    def _merge(parts: list[Path], path: Path) -> None:
        rows = pl.concat([pl.read_csv(part, separator="\t", has_header=False) for part in parts])
        rows.sort(rows.columns[:3]).write_csv(path, separator="\t", include_header=False)
        for part in parts:
            part.unlink()

    @staticmethod
    def _donor(rng: np.random.Generator) -> Plasma:
        return Plasma(
            fragments=round(FRAGMENTS * rng.lognormal(0, 0.3)),
            donor=int(rng.integers(1 << 31)),
            gdna_fraction=rng.uniform(0, 0.02),
            sex="male" if rng.random() < 0.5 else "female",
            gc_bias=rng.uniform(0, 0.3),
            duplicate_rate=0.05,
            low_mapq_rate=0.06,
        )


def table_cases() -> tuple[list[Case], dict[str, Writer]]:
    logs, counts, repeated = Study(), Study(values="counts"), Study(repeats=3)

    def planting(study: Study, plant: Plant | None = None) -> Writer:
        return partial(write_table, study, plant)

    cases = [
        Case("Shift in 3% of features (SD)", "group_effect", planting(logs, "shift"), (1.5, 1.0, 0.75)),
        Case("The same, in counts", "group_effect", planting(counts, "shift"), (1.5,)),
        Case("Batch matches the label (share)", "confounder", planting(logs, "batch"), (0.9, 0.8, 0.7)),
        Case("Column restates the label (share)", "label_leak", planting(logs, "leak"), (1.0, 0.9)),
        Case("Duplicate (technical SD)", "duplicate_sample", partial(write_duplicate, logs), (0.3, 0.5, 0.7)),
        Case("The same, in counts", "duplicate_sample", partial(write_duplicate, counts), (0.3,)),
        Case("Residual noise (fold)", "outlier", planting(logs, "noise"), (3, 2, 1.5)),
        Case("The same, in counts", "outlier", planting(counts, "noise"), (3,)),
        Case("All spread (fold)", "outlier", planting(logs, "spread"), (3, 2)),
        Case("Depth of counts (share)", "low_depth", planting(counts, "depth"), (0.1, 0.2, 0.3)),
        Case("Wrong sex in the sheet", "sex_mismatch", planting(logs, "sex"), (1,)),
        Case("Swap, 3 samples a patient", "sample_swap", planting(repeated, "swap"), (1,)),
    ]
    return cases, {
        "Log values": planting(logs),
        "Counts": planting(counts),
        "3 samples a patient": planting(repeated),
        "Betas, 7 cases and 53 controls": planting(Study(values="betas", case_share=0.12)),
    }


def read_cases(pool: ReadPool) -> tuple[list[Case], dict[str, Writer]]:
    cases = [
        Case("Re-sequenced (molecules shared)", "duplicate_sample", partial(pool.write, "duplicate"), (0.3, 0.03)),
        Case("Depth of reads (share)", "low_depth", partial(pool.write, "depth"), (0.1, 0.25)),
        Case("Genomic DNA (share)", "gdna_contamination", partial(pool.write, "gdna"), (0.2, 0.1, 0.05)),
    ]
    return cases, {"Reads": partial(pool.write, None)}


@dataclass(frozen=True)
class Trial:
    """What was planted, what each kind of finding names, and the lower bound of the AUC if a model was trained."""

    planted: set[str]
    named: dict[str, set[str]]
    auc_low: float | None

    def found(self, kind: str) -> bool:
        return bool(self.planted & self.named.get(kind, set()))


def trials(write: Writer, size: float, seeds: range, scratch: Path, *, with_model: bool = False) -> Iterator[Trial]:
    for seed in seeds:
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            planted = write(size, Path(name) / "data", seed)
            dataset = find_dataset(Path(name) / "data", out=Path(name) / "out")
            register(dataset)
            for stage in [*STAGES, MODELS] if with_model else STAGES:
                run_stage(stage, dataset, workers=1)
            samples = load_tables(stage_folder(dataset, "matrices"))["samples"]
            if samples["status"].ne("ok").any() or "group_contrast" not in load_tables(
                stage_folder(dataset, "contrasts")
            ):
                raise RuntimeError(f"Seed {seed} was not analysed whole: {samples['reason'].drop_nulls().unique()}")
            named = defaultdict(set)
            for signal in evaluate(dataset).signals:
                if is_finding(signal):
                    named[signal.kind].update(signal.samples or signal.features or signal.columns)
            models = load_tables(stage_folder(dataset, "models"))["model_performance"] if with_model else None
        yield Trial(set(planted), dict(named), None if models is None else models["auc_low"][0])


def is_right(kind: str, planted: set[str], named: set[str]) -> bool:
    """Samples and columns must be exact. A list of features has a false discovery rate, so 80% each way."""
    if kind == "group_effect":
        return len(planted & named) >= 0.8 * max(len(planted), len(named))
    return named == planted


def planted_lines(cases: list[Case], cohorts: int, seeds: Seeds, scratch: Path) -> Iterator[str]:
    yield "| Planted | Size | Cohorts | Found | Named rightly | With another kind |\n|---|--:|--:|--:|--:|--:|"
    for case in cases:
        for size in case.sizes:
            count = cohorts if size == case.sizes[0] else cohorts // 2
            results = list(trials(case.write, size, seeds(count), scratch))
            found = sum(trial.found(case.kind) for trial in results)
            right = sum(is_right(case.kind, trial.planted, trial.named.get(case.kind, set())) for trial in results)
            others = sum(bool(trial.named.keys() - {case.kind}) for trial in results)
            title = case.title if size == case.sizes[0] else ""
            yield f"| {title} | {size:g} | {count} | {found} | {right} | {others} |"


def clean_lines(clean: dict[str, Writer], cohorts: int, seeds: Seeds, scratch: Path) -> Iterator[str]:
    yield "\n| Clean cohorts | Cohorts | With any finding | Kinds |\n|---|--:|--:|---|"
    for title, write in clean.items():
        found_in = [trial.named for trial in trials(write, 1, seeds(cohorts), scratch)]
        kinds = Counter(kind for named in found_in for kind in named)
        listed = ", ".join(f"`{kind}` {count}" for kind, count in kinds.most_common())
        yield f"| {title} | {len(found_in)} | {sum(map(bool, found_in))} | {listed} |"


def untidy_lines(alone: int, paired: int, seeds: Seeds, scratch: Path) -> Iterator[str]:
    """A row for each flaw counts the cohorts that have it, alone or with another."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for flaws in [*combinations(FLAWS, 1), *combinations(FLAWS, 2)]:
        write, count, tally = partial(write_untidy, flaws), alone if len(flaws) == 1 else paired, Counter[str]()
        for trial in trials(write, 0, seeds(2 * count), scratch):
            tally.update(null=1, effect=int("group_effect" in trial.named))
        for trial in trials(write, 0, seeds(count), scratch, with_model=True):
            tally.update(null=1, effect=int("group_effect" in trial.named), models=1, auc=int(trial.auc_low > 0.5))
        for trial in trials(write, EFFECT, seeds(count), scratch):
            tally.update(planted=1, found=int(trial.found("group_effect")))
        names = [flaw.__name__.replace("_", " ").capitalize() for flaw in flaws]
        print(" + ".join(names), dict(tally), file=sys.stderr, flush=True)
        for name in (*names, "All alone" if len(flaws) == 1 else "All in pairs"):
            tallies[name] += tally
    yield "| Flaw | Null cohorts | With a group effect | Classified | AUC over chance | Planted effects | Found |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for name in sorted(tallies, key=lambda name: name.startswith("All")):
        cells = (str(tallies[name][key]) for key in ("null", "effect", "models", "auc", "planted", "found"))
        yield f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["tables", "reads", "untidy"])
    parser.add_argument("--seed", type=int, default=100_000, help="the first seed; calibration used those below")
    parser.add_argument("--cohorts", type=int, default=40, help="at each stated size; half as many at the others")
    parser.add_argument("--clean", type=int, default=100, help="clean cohorts of each sort")
    parser.add_argument(
        "--alone", type=int, default=6, help="for each flaw: cohorts with a shift, and a third of those without"
    )
    parser.add_argument("--paired", type=int, default=2, help="the same for each pair of flaws")
    options = parser.parse_args()
    start = options.seed

    def seeds(count: int) -> range:
        nonlocal start
        start += count
        return range(start - count, start)

    with tempfile.TemporaryDirectory(prefix="detection-") as name:
        scratch = Path(name)
        os.environ["LB_HOME"] = str(scratch / "home")
        if options.data == "untidy":
            lines = [*untidy_lines(options.alone, options.paired, seeds, scratch)]
        else:
            cases, clean = table_cases() if options.data == "tables" else read_cases(ReadPool(scratch / "pool", start))
            lines = [*planted_lines(cases, options.cohorts, seeds, scratch)]
            lines += clean_lines(clean, options.clean, seeds, scratch)
    publish(f"detection {options.data}", "\n".join(lines))


if __name__ == "__main__":
    main()
