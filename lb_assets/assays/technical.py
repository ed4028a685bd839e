"""Does a difference between the groups remain when a technical measure of their libraries is held fixed?"""

import numpy as np
import polars as pl

from lb_assets.assays.registry import FEATURE_BOOK
from lb_assets.cohort.columns import Variable, coded_variable
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.effects import carriers
from lb_assets.cohort.follow_ups.adjustment import adjust, effect_score
from lb_assets.cohort.follow_ups.answer import Answer, Unanswerable
from lb_assets.cohort.units import comparison_units


def check_technical_measures(cohort: Cohort, *, matrix: str) -> Answer:
    """Each of the assay's technical measures in turn. The one that explains most gives the verdict."""
    spec = FEATURE_BOOK[cohort.matrices[matrix].info.assay]
    units, variables = comparison_units(cohort), []
    rows: list[tuple[str, float | None, float | None]] = []
    for name in spec.technical_measures:
        if spec.measure(name).style == "s":
            cells = dict(cohort.samples.select("sample_id", name).rows())
            variable = coded_variable(name, [[cells[sample] for sample in members] for members in units.members])
            if len(variable.levels or ()) > 1:
                variables.append(variable)
                rows.append((name, None, None))
            continue
        numbers = units.average(cohort.samples[name].cast(pl.Float64).to_numpy()[None], cohort.sample_ids)[0]
        sides = [own[np.isfinite(own)] for own in (numbers[units.is_case], numbers[~units.is_case])]
        if min(map(len, sides)) > 1 and np.nanstd(numbers) > 0:
            variables.append(Variable(name, numbers, None))
            rows.append((name, float(sides[0].mean()), float(sides[1].mean())))
    if not variables:
        raise Unanswerable(f"No measure of {spec.technical_subject} varies among these samples.")
    score = effect_score(cohort.matrices[matrix], units, carriers(cohort.tables["group_contrast"], matrix))
    adjusted = [adjust(score, units, [variable]) for variable in variables]
    table = pl.DataFrame(
        [(*row, own.retained, own.low, own.high, own.verdict) for row, own in zip(rows, adjusted, strict=True)],
        ["measure", "mean_case", "mean_control", "retained", "ci_low", "ci_high", "verdict"],
        orient="row",
    )
    worst = int(np.argmin(np.nan_to_num(table["ci_low"].to_numpy(), nan=-np.inf)))
    measure, design = spec.measure(rows[worst][0]), cohort.design
    _, in_cases, in_controls = rows[worst]
    means = f": {measure.show(in_cases)} in {design.case_name}, {measure.show(in_controls)} in {design.control_name}"
    subject = spec.technical_subject
    which = f"Of {len(rows)} measures of {subject}, “{measure.title}” explains most"
    which = which if len(rows) > 1 else f"The only measure of {subject} that varies is “{measure.title}”"
    text = f"{which}{'' if in_cases is None else means}. With it held fixed, {adjusted[worst]}."
    return Answer(adjusted[worst].verdict, text, {"measures": table})
