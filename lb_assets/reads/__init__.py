"""The scan of a sample's reads, the fragment store that it writes, and what assays count its fragments with."""

from pathlib import Path

DEFAULT_MIN_MAPQ = 30
DEFAULT_MOTIF_MAPQ = 20  # as FinaleToolkit's command, so that MDS compares with values made by it
CALL_STORE_FILE = "methylation.store"


def call_store_of(store: Path) -> Path:
    """Where the methylation calls of a fragment store's reads lie."""
    return store.with_name(CALL_STORE_FILE)
