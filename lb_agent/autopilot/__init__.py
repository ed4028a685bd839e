"""Signals, concepts, the ledger and the decision what to run next."""
