"""Options, the dataset registry, the result folder, the cache and the stages that fill them."""
