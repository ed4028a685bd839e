"""What is measured: file formats, assays, cohort statistics and the asset graph."""
