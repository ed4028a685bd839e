"""Follow-ups that apply to any cohort. Each takes the cohort and parameters, and gives an `Answer`."""
