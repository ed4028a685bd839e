"""Sheets, study design and statistics across samples."""
