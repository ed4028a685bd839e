"""Several classes, change over time, and survival."""
