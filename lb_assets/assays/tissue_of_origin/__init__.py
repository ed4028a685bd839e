"""Tissue of origin: the share of each tissue of a methylation atlas in each sample."""
