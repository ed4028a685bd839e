import numpy as np
from cohort_builders import cohort_of

from lb_assets.cohort.audits.identity import audit_identity


def test_duplicates_join_their_patients_into_one_person():
    cohort = cohort_of(np.eye(6), {"group": ["cancer", "healthy"] * 3, "patient": list("aabcde")})
    people = cohort.with_duplicates([("s2", "s3"), ("s1", "s2")]).patients(cohort.sample_ids)
    assert [people.index(person) for person in people] == [0, 0, 0, 0, 4, 5]


def test_a_tight_batch_is_not_a_set_of_duplicates():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 40))
    values[:, :5] = values[:, :1] + 0.3 * rng.normal(size=(500, 5))
    values[:, 9] = values[:, 8] + 0.3 * rng.normal(size=500)
    flagged = audit_identity(cohort_of(values, {"group": ["cancer", "healthy"] * 20})).filter("flagged")
    assert flagged.select("sample_a", "sample_b").rows() == [("s8", "s9")]
