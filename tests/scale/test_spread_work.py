"""Work on threads and on processes gives what a plain loop gives."""

import os
import time

import pytest

from lb_assets import parallel
from lb_assets.errors import InputError
from lb_assets.options import Options
from lb_assets.survey.folder import survey_folder


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_results_keep_their_order_and_few_pieces_are_taken_ahead(threads):
    taken = []
    results = parallel.map_ahead(
        lambda n: time.sleep(n % 3 / 2000) or n, (taken.append(n) or n for n in range(60)), threads, 5
    )
    assert [(n, len(taken) <= n + 6) for n in results] == [(n, True) for n in range(60)]


def test_a_bad_sample_costs_only_itself():
    def work(sample):
        if sample == "b":
            raise InputError("b is damaged.")
        return sample.upper()

    with parallel.using_workers(2):
        assert [str(own) for _, own in parallel.map_samples(work, "abc")] == ["A", "b is damaged.", "C"]


def test_files_are_recognised_alike_by_worker_processes(tmp_path, monkeypatch):
    for number in range(6):
        (tmp_path / f"S{number}.frag.tsv").write_text(
            "".join(f"chr1\t{at}\t{at + 160 + number}\t60\t+\n" for at in range(300))
        )
    (tmp_path / "S7.bam").write_bytes(b"\x1f\x8bdamaged")
    (tmp_path / "samples.csv").write_text("sample,group\n" + "".join(f"S{n},{'ab'[n % 2]}\n" for n in range(8)))
    alone = survey_folder(tmp_path, Options())
    monkeypatch.setattr(parallel, "_SECONDS_TO_JUDGE", 0)
    monkeypatch.setattr(parallel, "_SECONDS_WORTH_PROCESSES", 0)
    with parallel.using_workers(1):
        assert set(parallel.map_files(lambda _: os.getpid(), range(4))) == {os.getpid()}
    with parallel.using_workers(2):
        assert parallel.map_files(lambda _: os.getpid(), range(4))[-1] != os.getpid()
        assert survey_folder(tmp_path, Options()) == alone
