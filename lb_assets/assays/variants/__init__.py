"""Small variants in plasma: their fractions, their origin and their course."""
