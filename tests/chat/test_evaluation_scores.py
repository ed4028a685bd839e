import json
from collections import Counter, defaultdict

import polars as pl
import pytest

from lb_agent import InputError, evaluate, load_dataset, run_benchmark

EVAL1 = [
    ("crispr_delivery", 0, "b"),
    ("gwas_causal_gene_opentargets", 0, "HNF1A"),
    ("gwas_causal_gene_opentargets", 7, "APOE"),
    ("gwas_variant_prioritization", 0, "rs1280"),
    ("lab_bench_dbqa", 3, "C"),
    ("patient_gene_detection", 0, "ENSG01"),
    ("patient_gene_detection", 1, "ENSG02, ENSG03"),
    ("rare_disease_diagnosis", 0, '{"disease_name": "A syndrome", "OMIM_ID": "114300"}'),
    ("screen_gene_retrieval", 0, "ZNF561-AS1"),
]


@pytest.fixture(scope="module")
def tasks():
    return {task.instance_id: task for of_type in load_dataset().values() for task in of_type}


@pytest.fixture
def eval1(tmp_path):
    """Made-up rows, under the columns of the real file."""
    rows = [
        {"instance_id": 100 + number, "task_instance_id": instance, "prompt": "Which?\nOptions: a, b"}
        | {"task_name": name, "split": "val", "answer": answer}
        for number, (name, instance, answer) in enumerate(EVAL1)
    ]
    pl.DataFrame(rows).write_parquet(path := tmp_path / "eval1.parquet")
    return path


def scored(tasks, reply_to, folder):
    rows = [(task.task_type, task.instance_id, reply_to(task)) for task in tasks.values()]
    pl.DataFrame(rows, ["task_type", "instance_id", "answer"], orient="row").write_csv(folder / "answers.csv")
    return run_benchmark(answers=folder / "answers.csv")


def test_every_question_has_several_answers_and_no_prompt_shows_which(tasks):
    answers, prompts = defaultdict(set), defaultdict(set)
    for task in tasks.values():
        answers[task.question].add(task.answer)
        prompts[task.question].add(task.prompt.partition("\n")[2] if task.subject else task.prompt)
    counts = Counter(task.answer for task in tasks.values())
    assert len(tasks) >= 40 and min(counts["no effect"], counts["cannot tell"]) >= 4
    assert min(map(len, answers.values())) >= 2 and max(map(len, prompts.values())) == 1


def test_a_seed_draws_other_truths(tasks):
    other = load_dataset(seed=2)["biomarkers"][0]
    assert other.instance_id == "features_1" and other.answer != tasks["features_1"].answer


def test_the_truth_scores_one(tasks, tmp_path):
    result = scored(tasks, lambda task: f"I looked.\nAnswer: {task.answer}", tmp_path)
    assert (result["mean_score"], result["net_score"], result["mean_time"], result["input_tokens"]) == (
        1,
        1,
        None,
        None,
    )


@pytest.mark.parametrize("reply", ["cannot tell", "no effect", "none", "effect", "0"])
def test_one_answer_to_everything_scores_zero(tasks, tmp_path, reply):
    result = scored(tasks, lambda _: reply, tmp_path)
    assert result["right"] > 0
    assert {scores["net_score"] for scores in (result, *result["by_type"].values())} == {0}


def test_the_commonest_answer_to_each_question_scores_zero(tasks, tmp_path):
    def commonest(task):
        return Counter(one.answer for one in tasks.values() if one.question == task.question).most_common(1)[0][0]

    result = scored(tasks, commonest, tmp_path)
    assert result["net_score"] == 0
    assert 0 <= result["blind_score"] - result["mean_score"] < 0.02  # one number can be near enough to several


@pytest.mark.parametrize("separator", [", ", " or ", "\n"])
def test_listing_every_option_is_never_right(tasks, tmp_path, separator):
    names = [f"S{number:03}" for number in range(1, 41)]

    def everything(task):
        return separator.join([task.answer, *(one.answer for one in tasks.values() if one.rule == task.rule), *names])

    assert scored(tasks, everything, tmp_path)["right"] == 0


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("No effect.", 1),
        ("It may be an effect.\n\n**Answer:** no effect", 1),
        ('Answer: effect\nOn second thoughts:\n**Final answer: "no effect"**\n', 1),
        ("Answer: effect", 0),
        ("Answer: no effect, or cannot tell", 0),
        ("Answer:", 0),
        ("", 0),
    ],
)
def test_the_last_answer_line_counts(reply, score):
    assert evaluate("group_difference", "effect_3", reply) == score


def test_numbers_and_lists_have_a_tolerance(tasks):
    fraction, copies = float(tasks["tumour_fraction_1"].answer), int(tasks["copies_2"].answer)
    replies = [f"{fraction + 0.03}", f"{fraction:.0%} [unverified]", f"{fraction + 0.05}", "0-1", "nan", "cannot tell"]
    assert [evaluate("tumour_burden", "tumour_fraction_1", reply) for reply in replies] == [1, 1, 0, 0, 0, 0]
    assert evaluate("tumour_burden", "tumour_fraction_1", f"{fraction:.3f}".replace(".", ",")) == 1
    assert [evaluate("quantification", "copies_2", f"{number:,}") for number in (copies, copies // 10)] == [1, 0]
    features = tasks["features_1"].answer.split(", ")
    lists = [features[1:], [*features, "G1"], features[:6], [*features, "G1", "G2", "G3", "G4"]]
    assert [evaluate("biomarkers", "features_1", " ".join(names)) for names in lists] == [1, 1, 0, 0]
    pair = tasks["duplicates_2"].answer.split(", ")
    lists = [pair[::-1], pair[:1], [*pair, "none"]]
    assert [evaluate("sample_quality", "duplicates_2", " and ".join(names)) for names in lists] == [1, 0, 0]


@pytest.mark.parametrize(
    ("row", "reply", "score"),
    [
        (0, " B ", 1),
        (1, "hnf1a", 1),
        (2, "HNF1A", 0),
        (3, "rs1280", 1),
        (3, "RS1280", 0),
        (4, "Answer: [ANSWER]c[/ANSWER]", 1),
        (5, "{'causal_gene': ['ENSG01']}", 1),
        (5, '{"causal_gene": "ENSG01"}', 1),
        (5, '{"causal_gene": ["ENSG01", "ENSG02", "ENSG03"]}', 0),
        (5, "{[1]: 2}", 0),
        (6, 'Answer:\n```json\n{\n  "causal_gene": ["ENSG03"]\n}\n```', 1),
        (7, "{'disease_name': 'another name', 'OMIM_ID': '114300'}", 1),
        (7, '{"disease_name": "A syndrome"}', 0),
        (8, "ZNF561", 0),
    ],
)
def test_eval1_is_scored_by_the_rule_of_its_task(eval1, row, reply, score):
    assert evaluate(*EVAL1[row][:2], reply, dataset_path=eval1) == score


def test_unanswered_tasks_count_as_wrong(eval1, tmp_path):
    (answers := tmp_path / "a.csv").write_text("Task name;task_instance_id;Answer\r\nlab_bench_dbqa;3;C\r\n")
    result = run_benchmark(dataset_path=eval1, answers=answers)
    assert (result["tasks"], result["right"], result["failed"]) == (9, 1, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_name,task_instance_id,answer\nlab_bench_dbqa,104,C", "a.csv, line 2: there is no task '104'"),
        ("task_name,task_instance_id,answer\nlab_bench_dbqa,3,A\nlab_bench_dbqa,3,C", "line 3: .* twice"),
        ("task_name,answer\nlab_bench_dbqa,C", "no column task_instance_id"),
    ],
)
def test_a_faulty_file_of_answers_is_refused(eval1, tmp_path, text, message):
    (answers := tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        run_benchmark(dataset_path=eval1, answers=answers)


def test_an_eval1_task_without_a_rule_is_refused(tmp_path):
    row = {"task_name": "new_task", "task_instance_id": 0, "prompt": "Which?", "answer": "A"}
    (path := tmp_path / "eval1.json").write_text(json.dumps([row]))
    with pytest.raises(InputError, match="no rule for scoring the task 'new_task'"):
        load_dataset(path)
