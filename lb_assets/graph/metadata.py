"""A stage's record as Dagster metadata and check results."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from lb_assets.workspace.stage import Stage, StageRecord

MAX_TABLE_ROWS = 100
_DETAILS_IN_DESCRIPTION = 12
MAX_PREVIEW_BYTES = 120_000  # a larger picture is linked only: the event log keeps every copy


def asset_metadata(facts: dict[str, Any], previews: list[Path]) -> dict[str, Any]:
    metadata = {name: _value(fact) for name, fact in facts.items() if fact != []}
    for path in previews:
        if path.stat().st_size <= MAX_PREVIEW_BYTES:
            picture = base64.b64encode(path.read_bytes()).decode()
            metadata[path.stem] = dg.MetadataValue.md(f"![{path.stem}](data:image/png;base64,{picture})")
        else:
            metadata[path.stem] = dg.MetadataValue.path(path)
    return metadata


def check_results(stage: Stage, record: StageRecord) -> Iterator[dg.AssetCheckResult]:
    for check in stage.checks:
        outcome = record.checks[check.name]
        yield dg.AssetCheckResult(
            check_name=check.name,
            passed=outcome.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
            description="\n".join(outcome.details[:_DETAILS_IN_DESCRIPTION]) or None,
            metadata=asset_metadata({"details": [{"detail": line} for line in outcome.details]}, []),
        )


def _value(fact: Any) -> Any:
    """A list of rows is shown as a table, and a dictionary as JSON."""
    if isinstance(fact, list):
        columns = [dg.TableColumn(name) for name in fact[0]]
        records = [dg.TableRecord(row) for row in fact[:MAX_TABLE_ROWS]]
        return dg.MetadataValue.table(records, schema=dg.TableSchema(columns))
    return dg.MetadataValue.json(fact) if isinstance(fact, dict) else fact
