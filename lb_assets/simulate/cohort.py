"""The cohort of `lb demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from lb_assets.simulate.bam import write_bam
from lb_assets.simulate.fragments import Plasma, draw_fragments, write_fragment_file
from lb_assets.simulate.plasma import Event, simulate_genome

DEMO_SAMPLES = tuple(f"S{number:02}" for number in range(1, 25))  # odd numbers have cancer
BAM_SAMPLES = DEMO_SAMPLES[:4]
UNMARKED_SAMPLE = "S04"
CONTAMINATED_SAMPLE = "S10"
MEGABASES = {"chr1": 25, "chr2": 20, "chr3": 20, "chr4": 15, "chr5": 15, "chr6": 10, "chrX": 10, "chrY": 5}
VISIT_DAYS = (42, 84, 168)
COURSES = {  # by baseline sample: the tumour fraction at each visit, as a multiple of the baseline's
    "S03": (0.4, 0, 0.9),  # clears, and relapses
    "S05": (1.1, 1.8, 3.2),  # progresses
    "S15": (0.45, 0, 0),  # clears
}
THERAPIES = (
    *((patient, "chemotherapy", 1, 84) for patient in ("P03", "P05", "P15")),
    ("P05", "immunotherapy", 98, 168),
)


def simulate_demo(folder: Path, *, seed: int = 1) -> None:
    """Write the cases and controls, and the later draws and therapies of three of the patients."""
    baselines = simulate_cases_and_controls(folder, seed=seed)
    sheet = pl.read_csv(folder / "samples.csv").with_columns(patient=pl.col("sample_id").str.replace("S", "P"), day=0)
    rows = {row["sample_id"]: row for row in sheet.to_dicts()}
    for first, multiples in COURSES.items():
        for day, multiple in zip(VISIT_DAYS, multiples, strict=True):
            sample = f"S{len(rows) + 1}"
            plasma = replace(baselines[first], tumour_fraction=multiple * baselines[first].tumour_fraction)
            fragments = draw_fragments(folder / "reference.2bit", plasma, seed=seed + day)
            write_fragment_file(folder / f"{sample}.frag.gz", fragments)
            rows[sample] = rows[first] | {"sample_id": sample, "day": day}
    pl.DataFrame(list(rows.values())).write_csv(folder / "samples.csv")
    columns = ["patient", "treatment", "start_day", "end_day"]
    pl.DataFrame(THERAPIES, schema=columns, orient="row").write_csv(folder / "therapies.csv")


def simulate_cases_and_controls(folder: Path, *, seed: int = 1) -> dict[str, Plasma]:
    """Write a reference, a sheet, and 12 cancers, each with a control of like age, sex and batch. Returns the truth."""
    folder.mkdir(parents=True, exist_ok=True)
    reference = folder / "reference.2bit"
    simulate_genome(reference, {name: size * 1_000_000 for name, size in MEGABASES.items()}, seed=seed)
    rng = np.random.default_rng(seed)
    pair_count = len(DEMO_SAMPLES) // 2
    tumour_fractions = rng.permutation(np.linspace(0.1, 0.3, pair_count))
    ages = rng.integers(48, 76, pair_count)
    sheet, truth = [], {}
    for index, sample in enumerate(DEMO_SAMPLES):
        pair, cancer = index // 2, index % 2 == 0
        sex: Literal["female", "male"] = "male" if pair % 2 else "female"
        plasma = truth[sample] = Plasma(
            fragments=int(rng.integers(56_000, 64_000)),
            donor=int(rng.integers(1 << 31)),
            tumour_fraction=tumour_fractions[pair] if cancer else 0.0,
            events=tumour_events(np.random.default_rng([seed, pair])),
            gdna_fraction=0.3 if sample == CONTAMINATED_SAMPLE else 0.0,
            sex=sex,
            gc_bias=rng.uniform(0, 0.3),
            duplicate_rate=0.05,
            low_mapq_rate=0.06,
        )
        fragments = draw_fragments(reference, plasma, seed=seed)
        if sample in BAM_SAMPLES:
            path, marked = folder / f"{sample}.bam", sample != UNMARKED_SAMPLE
            write_bam(path, reference, fragments, sample=sample, seed=plasma.donor, mark_duplicates=marked, level=1)
        else:
            write_fragment_file(folder / f"{sample}.frag.gz", fragments)
        age = int(ages[pair] + rng.integers(-2, 3))
        sheet.append((sample, "cancer" if cancer else "healthy", age, sex, "AB"[pair // 2 % 2]))
    columns = ["sample_id", "group", "age", "sex", "batch"]
    pl.DataFrame(sheet, schema=columns, orient="row").write_csv(folder / "samples.csv")
    return truth


def tumour_events(rng: np.random.Generator) -> tuple[Event, ...]:
    """An amplification that all share, and two losses and a gain of the tumour's own."""
    chosen = rng.choice(["chr2", "chr3", "chr4", "chr5"], 3, replace=False).tolist()
    ends = {name: (MEGABASES[name] // 2 + 1) * 1_000_000 for name in chosen}
    own = (Event(name, 0, ends[name], copies) for name, copies in zip(chosen, (1, 1, 3), strict=True))
    return (Event("chr1", 5_000_000, 11_000_000, 6), *own)
