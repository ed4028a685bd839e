"""How a row of the survival table is judged, and put into words. It imports no science library."""

from typing import TYPE_CHECKING, Any

from lb_assets.study.matrix_info import MatrixInfo
from lb_assets.wording import interval

if TYPE_CHECKING:
    import polars as pl

Row = dict[str, Any]
PROPORTIONAL_ALPHA = 0.05
# A row's `analysis`. The last four compare patients by their tumour DNA.
LABEL, FEATURE = "label", "feature"
BASELINE, LANDMARK, CLEARANCE, CHANGING = "baseline", "landmark", "clearance", "time_varying"
# The matrix of a level of tumour DNA that the sheet gives.
BURDEN = MatrixInfo(name="burden", title="Level of tumour DNA", noun="measures")


def is_proportional(row: Row) -> bool:
    """Whether one hazard ratio describes it fairly."""
    return row["p_proportional"] is None or row["p_proportional"] >= PROPORTIONAL_ALPHA


def adjusted_p(row: Row) -> float | None:
    """The one by which it is judged."""
    tests = [row["padj"]] if is_proportional(row) else [row["padj"], row["padj_varying"]]
    return min((p for p in tests if p is not None), default=None)


def strongest_features(table: "pl.DataFrame") -> list[Row]:
    """The rows of the features that could be tested, the clearest first."""
    return sorted(table.drop_nulls(["feature_id", "padj"]).rows(named=True), key=lambda r: (adjusted_p(r), r["p"]))


def label_rows(table: "pl.DataFrame") -> list[Row]:
    """The label's groups, the reference first."""
    return table.filter(analysis=LABEL).rows(named=True)


def status_pairs(table: "pl.DataFrame") -> list[tuple[Row, Row]]:
    """For each comparison by tumour DNA, the row of the reference and that of the patients who have it."""
    rows = [row for row in table.rows(named=True) if row["analysis"] not in (LABEL, FEATURE)]
    return list(zip(rows[::2], rows[1::2], strict=True))


def occasion(row: Row) -> str:
    """When the status of a comparison by tumour DNA was taken."""
    if row["analysis"] == BASELINE and row["p_any_order"] is not None:
        return "in patients with one draw"
    if row["analysis"] in (BASELINE, CHANGING):
        return "at baseline" if row["analysis"] == BASELINE else "as it changes over time"
    time = _amount(row["landmark"], row)
    return f"{'by' if row['analysis'] == CLEARANCE else 'at'} {time if row['unit'] else f'time {time}'}"


def since(row: Row) -> str:
    return f", from the landmark at {_amount(row['landmark'], row)}" if row["landmark"] else ""


def hazard_ratio(row: Row, prefix: str = "") -> str:
    ratio, low, high = (row[prefix + name] for name in ("hazard_ratio", "ci_low", "ci_high"))
    return "not estimable" if ratio is None else interval(ratio, low, high, ".2f")


def fine_gray_ratio(row: Row) -> str:
    return hazard_ratio(row, "subdistribution_")


def ratio_name(row: Row) -> str:
    return "Hazard ratio" if row["competing_events"] is None else "Cause-specific hazard ratio"


def mean_difference(row: Row) -> str:
    """In restricted mean survival, with its interval."""
    if row["rmst_difference"] is None:
        return "not estimable"
    digits = 0 if row["horizon"] >= 200 else 1 if row["horizon"] >= 20 else 2
    return interval(row["rmst_difference"], row["rmst_ci_low"], row["rmst_ci_high"], f"+.{digits}f")


def horizon(row: Row) -> str:
    return _amount(row["horizon"], row) + (" after the landmark" if row["landmark"] else "")


def median_time(row: Row) -> str:
    """Empty if the median is not reached, or if competing events make it mean something else."""
    if row["median_survival"] is None or row["competing_events"] is not None:
        return ""
    return horizon(row | {"horizon": row["median_survival"]})


def _amount(time: float, row: Row) -> str:
    return f"{round(time, 2):g} {row['unit'] or ''}".strip()
