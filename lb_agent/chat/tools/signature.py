"""The tool that gives the small signature. It runs nothing."""

from lb_agent.chat.events import ToolResult
from lb_agent.chat.privacy.marks import aggregate, public
from lb_agent.chat.tools.base import OnDataset, Tool, ToolContext, ToolError, figure_artifact, open_results, result_of
from lb_agent.chat.tools.overview import feature_name, rounded, sides
from lb_agent.report.models import load_models
from lb_agent.report.results import load_results
from lb_agent.report.signature import signature_headline
from lb_assets.cohort.units import comparison_units
from lb_assets.stages.matrices import load_cohort

_FIGURES = ("auc", "auc_low", "auc_high", "full_auc")


def read_signature(arguments: OnDataset, context: ToolContext) -> ToolResult:
    """The formula is shown to the user. The model gets its markers and their figures, but no bound or threshold."""
    dataset = open_results(arguments.dataset, context).dataset
    results, cohort = load_results(dataset), load_cohort(dataset)
    models, tables = load_models(results)
    if not (record := models.signature):
        advice = "There is no signature: it needs a classifier of two groups."
        raise ToolError(advice, f"There is no signature. {models.not_made or models.no_signature}")
    markers = [
        {"marker": feature_name(cohort, (matrix, matrix.features.index(row["feature_id"])))}
        | {name: rounded(row[name]) for name in ("weight", "share_of_folds")}
        for row in tables["signature_markers"]
        if (matrix := cohort.matrices.get(row["matrix"])) and row["feature_id"] in matrix.features
    ]
    evaluations = [
        {"evaluation": public(row["evaluation"])} | {name: rounded(row[name]) for name in _FIGURES}
        for row in tables["signature_performance"]
    ]
    by_size = [{"markers": row["markers"], "auc": rounded(row["auc"])} for row in tables["signature_sizes"]]
    view = {"beats_chance": record.beats_chance, "evaluations": evaluations, "markers": markers, "by_size": by_size}
    shared = {"signature": aggregate(view, dataset.id, sides(comparison_units(cohort)))}
    doubt = [] if record.beats_chance else ["Its cross-validated AUC may be chance."]
    text = "\n".join([*(own.text for own in signature_headline(results)), *doubt, f"score = {record.formula}"])
    figures = [figure_artifact(dataset.out, record.figure)] if record.figure else []
    return result_of(text, shared, figures, formula=record.formula, thresholds=record.thresholds)


TOOLS = (
    Tool(
        "read_signature",
        "The few markers that tell the groups apart, and their AUC; the user sees the formula. For another, set the "
        "option signature_size or only_features, and run again.",
        OnDataset,
        read_signature,
    ),
)
