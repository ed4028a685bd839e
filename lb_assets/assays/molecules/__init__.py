"""Molecules in aligned reads: the alleles that they carry, and whose they are. Several assays count with it."""
