"""Is a difference between the groups one of how well their libraries were pulled down?"""

import numpy as np
import polars as pl

from lb_assets.assays.enrichment.contract import EFFICIENCY_MEASURES, ENRICHMENT
from lb_assets.cohort.columns import Variable
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.effects import carriers
from lb_assets.cohort.follow_ups.adjustment import adjust, effect_score
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.units import comparison_units
from lb_assets.wording import counted


def check_pull_down(cohort: Cohort, *, matrix: str) -> Answer:
    units, variables = comparison_units(cohort), []
    rows: list[tuple[str, float, float]] = []
    for name in EFFICIENCY_MEASURES:
        numbers = units.average(cohort.samples[name].cast(pl.Float64).to_numpy()[None], cohort.sample_ids)[0]
        sides = [own[np.isfinite(own)] for own in (numbers[units.is_case], numbers[~units.is_case])]
        if min(map(len, sides)) > 1 and np.nanstd(numbers) > 0:
            variables.append(Variable(name, numbers, None))
            rows.append((name, float(sides[0].mean()), float(sides[1].mean())))
    if not variables:
        raise Unanswerable("No measure of the pull-down varies among these libraries.")
    score = effect_score(cohort.matrices[matrix], units, carriers(cohort.tables["group_contrast"], matrix))
    adjusted = [adjust(score, units, [variable]) for variable in variables]
    table = pl.DataFrame(
        [(*row, own.retained, own.low, own.high, own.verdict) for row, own in zip(rows, adjusted, strict=True)],
        ["measure", "mean_case", "mean_control", "retained", "ci_low", "ci_high", "verdict"],
        orient="row",
    )
    worst = int(np.argmin(np.nan_to_num(table["ci_low"].to_numpy(), nan=-np.inf)))
    measure, design = ENRICHMENT.measure(rows[worst][0]), cohort.design
    text = (
        f"Of {counted(len(rows), 'measure')} of the pull-down, “{measure.title}” explains most: "
        f"{measure.show(rows[worst][1])} in {design.case_name}, {measure.show(rows[worst][2])} in "
        f"{design.control_name}. With it held fixed, {adjusted[worst]}."
    )
    return Answer(adjusted[worst].verdict, text, {"measures": table})
