"""The report's section on naming one of several classes, its sentences for the headline, and its summary."""

from collections.abc import Iterator
from typing import Any

from lb_agent.report.models import LEAKS, Row
from lb_agent.report.results import Results
from lb_assets.assay.blocks import Block, Heading, Paragraph, Table
from lb_assets.assay.headline import Conclusion, Doubt, Statement
from lb_assets.cohort.prediction.baselines import DETECTION_LIMITS
from lb_assets.cohort.prediction.scores import CROSS_VALIDATION, VALIDATION
from lb_assets.stages.class_records import Classes
from lb_assets.stages.model_records import MODEL_FILE
from lb_assets.stages.models import MODELS
from lb_assets.wording import counted, estimate, in_sentence, listing, share_of
from lb_assets.workspace.outputs import load_record

_TOP_TITLES = {"top1": "First choice right", "top2": "Within two"}


def classes_section(results: Results) -> Iterator[Block]:
    record, tables = load_classes(results)
    if not (record.classes or record.not_made or record.not_scored):
        return
    yield Heading("Naming the class")
    if record.not_made:
        yield Paragraph(f"No model of several classes was trained. {record.not_made}")
    yield from map(Paragraph, _method(record))
    if record.notes:
        yield Paragraph(" ".join(record.notes))
    if not (performance := tables["class_performance"]):
        return
    tops = ["top1", "top2"] if len(record.classes) > 2 else ["top1"]
    titles = [f"{_TOP_TITLES[top]} (95% CI)" for top in tops]
    rows = [
        [
            _who(record, row),
            row["evaluation"],
            f"{row['people']:,}",
            *(share_of(row, top, row["people"]) for top in tops),
        ]
        for row in performance
    ]
    yield Table(["Among", "Evaluation", "People", *titles], rows, range(2, 3 + len(tops)))
    yield from (results.picture(MODELS.name, figure) for figure in record.figures)
    yield _by_class(performance[0], tables["class_accuracy"], tops, titles)
    yield Heading("What else names the class", 3)
    for row in _headlines(performance).values():
        rows = [
            [
                "Always the commonest" + (" in the person's sex" if record.uses_sex else ""),
                *_plain(row, tops, "by_chance"),
            ]
        ]
        if record.uses_sex:
            rows.append(["The model, without sex", *_plain(row, tops, "without_sex")])
        rows += [
            [_rival(own), *(estimate(own, top, ".1%") for top in tops)] for own in _of(row, tables["class_baselines"])
        ]
        yield Table([f"{_who(record, row)}, in the {row['evaluation']}", *titles], rows, range(1, 1 + len(tops)))


def class_headline(results: Results) -> Iterator[Statement]:
    record, tables = load_classes(results)
    if record.not_scored:
        yield Doubt(f"No class was named for the new samples. {record.not_scored}")
    if record.not_evaluated and not record.follows_detection:
        yield Conclusion(
            f"The frozen model named the class of {counted(record.scored, 'sample')}, without an accuracy."
        )
    for row in tables["class_performance"][:1]:
        model = "frozen model" if row["evaluation"] == VALIDATION else "cross-validated model"
        two = f", and has it among its first two guesses in {row['top2']:.0%}" if len(record.classes) > 2 else ""
        yield Conclusion(
            f"Among {row['people']:,} {in_sentence(_who(record, row)).removeprefix('all ')}, a {model} names the right "
            f"one of {len(record.classes)} classes in {row['top1']:.0%} (95% CI {row['top1_low']:.0%} to "
            f"{row['top1_high']:.0%}){two}; always naming the commonest gives {row['top1_by_chance']:.0%}"
            f"{'' if row['top1_low'] > row['top1_by_chance'] else ', so this may be chance'}.",
            tuple(figure.name for figure in record.figures),
        )
        if row["evaluation"] == VALIDATION and not (record.overlap_assessed or record.follows_detection):
            yield Doubt("Whether any of those people were in its training set was not assessed.")
    if row := _headlines(tables["class_performance"]).get(CROSS_VALIDATION, {}):
        rivals = [own for own in tables["class_baselines"] if own["top1_low"] > row["top1_by_chance"]]
        if rival := max(rivals, key=lambda own: own["top1"], default={}):
            name = in_sentence(_rival(rival)) if rival["column"] in LEAKS else _rival(rival)
            apart = (
                ": the model does not read them, but the classes were run apart"
                if rival["column"] == DETECTION_LIMITS
                else ""
            )
            yield Doubt(f"The class can be named in {rival['top1']:.0%} from {name}{apart}.")


def class_summary(results: Results) -> dict[str, Any] | None:
    """`specificity` is that at which its people were detected; None if they are everyone."""
    record, tables = load_classes(results)
    if not record.classes:
        return None
    sealed = {"predictions_sha256": record.predictions_sha256} if record.predictions_sha256 else {}
    evaluations = [
        {name: row[name] for name in ("evaluation", "specificity", "people", "top1", "top2", "top1_by_chance")}
        | {f"{top}_ci": [row[f"{top}_low"], row[f"{top}_high"]] for top in _TOP_TITLES}
        for row in tables["class_performance"]
    ]
    headline = evaluations[0] if evaluations else dict.fromkeys(_TOP_TITLES)
    return {"classes": record.classes} | headline | sealed | {"evaluations": evaluations}


def load_classes(results: Results) -> tuple[Classes, dict[str, list[Row]]]:
    return load_record(results.dataset, MODELS.name, Classes), results.rows_of(MODELS.name, "class_")


def _method(record: Classes) -> Iterator[str]:
    if record.classes:
        first = "A case is first detected, by the model of cases against controls, and then given one of"
        start = first if record.follows_detection else "The model gives each person one of"
        yield f"{start} {listing(record.classes, 20)}."
    if record.folds:
        yield (
            f"It is a blend of multinomial ridge regressions, tested in {record.folds} folds that keep each person's "
            "samples together. Scaling, feature selection and the blend come from the training folds alone. "
            + ("The classes differ in sex, so it takes that into account. " if record.uses_sex else "")
            + f"Its choices assume the training set's mix of classes. {MODEL_FILE} holds it, for lb predict."
        )
    if record.not_scored:
        yield f"The frozen model named no class. {record.not_scored}"
    if record.scored:
        only = f" Only those detected at {record.specificity}% specificity have a class." if record.specificity else ""
        if record.follows_detection and not only:
            only = " There is no threshold to detect a case by, so each class holds only if the person is one."
        yield (
            f"The frozen model's choices for {counted(record.scored, 'sample')} are in tables/class_predictions.tsv, "
            f"hashed (SHA-256 {record.predictions_sha256[:16]}…) before they were compared with any label.{only} "
            f"{record.not_evaluated}"
        ).strip()


def _by_class(headline: Row, classes: list[Row], tops: list[str], titles: list[str]) -> Table:
    is_of_detected = headline["specificity"] is not None
    rows = [
        [
            row["class"],
            f"{row['people']:,}" + (f" of {row['in_all']:,}" if is_of_detected else ""),
            *("Too few" if row["top1"] is None else share_of(row, top, row["people"]) for top in tops),
            "Too few" if row["precision"] is None else f"{row['precision']:.0%}",
        ]
        for row in _of(headline, classes)
    ]
    columns = ["Class", "Detected" if is_of_detected else "People", *titles, "Right, when it is the first choice"]
    return Table(columns, rows, range(1, len(columns)))


def _who(record: Classes, row: Row) -> str:
    if row["specificity"]:
        return f"Cases detected at {row['specificity']:.0%} specificity"
    return "All cases" if record.follows_detection else "All people"


def _headlines(performance: list[Row]) -> dict[str, Row]:
    """The first row of each evaluation."""
    return {row["evaluation"]: _of(row, performance)[0] for row in performance}


def _of(headline: Row, rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["evaluation"] == headline["evaluation"]]


def _plain(row: Row, tops: list[str], kind: str) -> list[str]:
    return [f"{row[f'{top}_{kind}']:.1%}" for top in tops]


def _rival(row: Row) -> str:
    return LEAKS.get(row["column"], f"{row['column']} alone")
