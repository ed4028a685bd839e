"""Lengths, end motifs and regional profiles of cell-free DNA fragments."""
