"""What is measured: file formats, assays, cohort statistics and the asset graph."""

__version__ = "0.2.0"
