"""Methylation from counted calls: bisulfite, enzymatic and nanopore."""
