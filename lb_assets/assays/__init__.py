"""One package per signal family, each described by its FeatureBook contract."""
