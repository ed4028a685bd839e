"""Is a difference in methylation one of how the libraries were converted and sequenced?"""

from lb_assets.assays.methylation.contract import METHYLATION
from lb_assets.assays.technical import hold_fixed
from lb_assets.cohort.data import Cohort
from lb_assets.cohort.follow_ups.answer import Answer


def check_conversion(cohort: Cohort, *, matrix: str) -> Answer:
    names = ("conversion_rate", "methylated_control", "cpg_calls")
    return hold_fixed(cohort, matrix, METHYLATION, names, "conversion and depth")
