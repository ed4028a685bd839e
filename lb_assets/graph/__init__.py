"""Dagster assets, checks and partitions over the stages of the workspace."""
