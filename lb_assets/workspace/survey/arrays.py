"""Which tables are of methylation arrays, and so go to that assay in place of the one for feature tables."""

from lb_assets.formats.probes import are_probes
from lb_assets.workspace.state import DataState
from lb_assets.workspace.survey.tables import Tables

ARRAYS, TABLES = "methylation_array", "feature_table"
_NAMES_TO_JUDGE = 200


def mark_arrays(state: DataState, tables: Tables, assays: list[str]) -> None:
    """By the names of their features. If only one of the two assays is chosen, it takes every table."""
    first_features = {(layout.file, layout.part): layout.features[:_NAMES_TO_JUDGE] for layout in tables.data}
    for source in state.matrices if ARRAYS in assays else ():
        is_named = are_probes(first_features[source.parts[0].file, source.parts[0].part])
        source.is_array = is_named or (TABLES not in assays and not source.enrichment)
        if source.is_array:
            source.enrichment = None


def without_tableless_assays(state: DataState) -> list[str]:
    """The signal families, less either of the two that has no table left."""
    takers = {ARRAYS if source.is_array else TABLES for source in state.analysed_matrices() if not source.enrichment}
    return [name for name in state.signal_families if name in takers or name not in (ARRAYS, TABLES)]
