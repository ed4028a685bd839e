"""The stage that compares cases with controls in every matrix."""

from collections import defaultdict

from pydantic import BaseModel

from lb_assets.wording import listing
from lb_assets.workspace.outputs import save_record, save_table
from lb_assets.workspace.stage import Outcome, Stage, StageRun
from lb_assets.workspace.stages.matrices import MATRICES, load_cohort


class Comparison(BaseModel):
    """Counts are people. `not_made` says why there is no comparison."""

    cases: int = 0
    controls: int = 0
    paired: bool = False
    repeated: bool = False
    adjusted_for: list[str] = []
    notes: list[str] = []
    not_made: str = ""


def _compare(run: StageRun) -> Outcome:
    from lb_assets.cohort.effects import adjustment, contrast_all, matrix_effects
    from lb_assets.cohort.units import MIN_GROUP, comparison_units

    cohort = load_cohort(run.dataset)
    design, units = cohort.design, comparison_units(cohort)
    by_reason = defaultdict(list)
    for sample, reason in units.left_out.items() if design.compares else ():
        by_reason[reason].append(sample)
    comparison = Comparison(
        cases=units.cases,
        controls=units.controls,
        paired=units.paired,
        repeated=any(len(members) > 1 for members in units.members),
        notes=[f"{listing(samples)}: not in the comparison, because {why}." for why, samples in by_reason.items()],
    )
    if not design.compares:
        one_class = "All samples are of one class." if design.label else "The samples have no group labels."
        comparison.not_made = " ".join(design.questions) or one_class
    elif not units.comparable:
        comparison.not_made = (
            f"A comparison needs {MIN_GROUP} people in each group; there are {units.cases} "
            f"{design.case_name} and {units.controls} {design.control_name}."
        )
    else:
        chosen = adjustment(cohort, units)
        comparison.adjusted_for = chosen.columns
        if chosen.impossible:
            comparison.notes.append(
                f"It cannot be adjusted for {listing(chosen.impossible)}: too few cases and controls share a value."
            )
    save_record(run.folder, comparison)
    if comparison.not_made:
        return Outcome(status="absent", facts={"reason": comparison.not_made})

    table = contrast_all(cohort, units)
    save_table(run.folder, "group_contrast", table)
    save_table(run.folder, "matrix_effects", effects := matrix_effects(table))
    strongest = table.select("matrix", "feature_id", "effect_size", "padj").drop_nulls().bottom_k(10, by="padj")
    return Outcome(
        facts={
            "comparison": f"{units.cases} {design.case_name} against {units.controls} {design.control_name}",
            "matrices": effects.to_dicts(),
            "strongest": strongest.to_dicts(),
        }
    )


CONTRASTS = Stage(
    "contrasts",
    "Cases against controls in every matrix, with effect sizes, intervals and corrected p-values.",
    _compare,
    upstream=(MATRICES,),
)
