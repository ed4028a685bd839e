"""One partition for each registered dataset."""

import dagster as dg

DATASETS = dg.DynamicPartitionsDefinition(name="dataset")
