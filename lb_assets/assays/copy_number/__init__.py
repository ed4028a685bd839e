"""Copy number and tumour fraction from read counts in large bins."""
