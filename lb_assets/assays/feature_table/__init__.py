"""Any table of features by samples."""
