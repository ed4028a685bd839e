import numpy as np
from cohort_builders import cohort_of


def test_duplicates_join_their_patients_into_one_person():
    cohort = cohort_of(np.eye(6), {"group": ["cancer", "healthy"] * 3, "patient": list("aabcde")})
    people = cohort.with_duplicates([("s2", "s3"), ("s1", "s2")]).patients(cohort.sample_ids)
    assert [people.index(person) for person in people] == [0, 0, 0, 0, 4, 5]
