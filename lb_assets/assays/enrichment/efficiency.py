"""Is a difference between the groups one of how well their libraries were pulled down?"""

from lb_assets.assays.enrichment.contract import EFFICIENCY_MEASURES, ENRICHMENT
from lb_assets.assays.technical import hold_fixed
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer


def check_pull_down(cohort: Cohort, *, matrix: str) -> Answer:
    return hold_fixed(cohort, matrix, ENRICHMENT, EFFICIENCY_MEASURES, "the pull-down")
