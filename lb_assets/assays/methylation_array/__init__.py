"""Methylation from Illumina arrays, as matrices of betas."""
