"""Residual disease: a patient's known tumour variants, counted together in each draw."""
