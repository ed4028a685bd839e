"""A comparison of any two sets of classes, as a user's goal asks for it."""

from dataclasses import replace

from lb_assets.cohort.data import Cohort
from lb_assets.cohort.effects import FEATURE_FDR, contrast_all, matrix_effects
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.units import MIN_GROUP, comparison_units
from lb_assets.wording import listing


def compare_groups(cohort: Cohort, *, column: str, case: list[str], control: list[str]) -> Answer:
    from lb_assets.cohort.contrast_plots import draw_effects

    cohort = replace(
        cohort, design=cohort.design.model_copy(update={"label": column, "case": case, "control": control})
    )
    units = comparison_units(cohort)
    sizes = f"{units.cases} {cohort.design.case_name} against {units.controls} {cohort.design.control_name}"
    if not units.comparable:
        raise Unanswerable(f"A comparison needs {MIN_GROUP} people in each group, and this is {sizes}.")
    table = contrast_all(cohort, units)
    found = [
        f"{cohort.matrices[row['matrix']].info.title} ({row['differing']:,} of {row['tested']:,})"
        for row in matrix_effects(table).filter("finding").rows(named=True)
    ]
    outcome = (
        f"features differ at a false discovery rate of {FEATURE_FDR:.0%} in {listing(found)}"
        if found
        else "no difference stands out"
    )
    return Answer(
        "described", f"With {sizes}, {outcome}.", {"contrast": table}, next(draw_effects(cohort, table), None)
    )
