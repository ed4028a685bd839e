"""Classifiers of the label: nested cross-validation, what could mislead it, and frozen models."""
