"""Audits of a cohort. Each gives a table with a `flagged` column, or the reason why it was not made."""
