"""Preprocessing by named profile. A profile is a set of options for the assays, which do all the work."""

from lb_agent.preprocessing.plan import PreprocessingPlan, plan_blood_preprocessing
from lb_agent.preprocessing.profiles import PreprocessingSpec, list_supported_blood_preprocessing_specs
from lb_agent.preprocessing.run import PreprocessingResult, preprocess_blood_signal_dataset

__all__ = [
    "PreprocessingPlan",
    "PreprocessingResult",
    "PreprocessingSpec",
    "list_supported_blood_preprocessing_specs",
    "plan_blood_preprocessing",
    "preprocess_blood_signal_dataset",
]
