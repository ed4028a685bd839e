"""Tables that lb.toml declares, tables that are unknown, and the lb.toml that a scan prints."""

import re
import tomllib

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner
from collected import collect, survey

from lb_agent.cli import main
from lb_assets.errors import InputError
from lb_assets.options import Options, folder_options
from lb_assets.survey.folder import survey_as_toml, survey_folder
from lb_assets.survey.inventory import input_fingerprint

SAMPLES = [f"S{number:02}" for number in range(12)]
GROUPS = ["cancer", "healthy"] * 6
MARKERS = ["albumin", "ferritin", "leptin", "insulin"]
VALUES = np.random.default_rng(0).lognormal(2, 1, (4, 12)).round(2)
SHEET = ["sample_id,group", *map(",".join, zip(SAMPLES, GROUPS, strict=True))]
LONG_ENTRY = ["[[table]]", 'file = "long.csv"', 'layout = "long"', 'key = "Tube"']
LONG_ENTRY += ['columns = {Analyte = "feature", Result = "value"}']


def lines(header, rows):
    return [header, *(",".join(map(str, row)) for row in rows)]


def long_table(cells=VALUES):
    rows = [
        (s, GROUPS[at], m, cells[row][at], f"0.{row + 1}")
        for at, s in enumerate(SAMPLES)
        for row, m in enumerate(MARKERS)
    ]
    return lines("Tube,group,Analyte,Result,LOD", rows)


def in_columns(first="feature", cells=VALUES, samples=SAMPLES):
    return lines(",".join([first, *samples]), ([name, *row] for name, row in zip(MARKERS, cells, strict=True)))


def in_rows(**before):
    return lines(",".join([*before, *MARKERS]), zip(*before.values(), *VALUES, strict=True))


def matrix_of(folder, files=None):
    (matrix,) = collect("feature_table", folder, files).matrices
    return matrix


def assert_holds_the_values(matrix, samples=SAMPLES):
    assert (matrix.features, sorted(matrix.samples)) == (MARKERS, sorted(samples))
    np.testing.assert_array_equal(matrix.values[:, [matrix.samples.index(name) for name in samples]], VALUES)


def test_a_long_table_gives_what_the_wide_one_does(tmp_path):
    cells = VALUES.astype(str).tolist()
    cells[0][:3], cells[1][4], cells[2][5] = ["<1.5", "<1.5", "ND"], ">90", "NA"
    wide = matrix_of(tmp_path / "wide", {"wide.csv": in_columns(cells=cells), "samples.csv": SHEET})
    rows = [row for row in long_table(cells) if ",NA," not in row]
    long = matrix_of(tmp_path / "long", {"long.csv": rows, "lb.toml": LONG_ENTRY})
    assert (long.features, long.samples, long.info.scale) == (wide.features, wide.samples, wide.info.scale)
    np.testing.assert_array_equal(long.values, wide.values)
    np.testing.assert_array_equal(long.sides, wide.sides)
    state = survey(tmp_path / "long")
    assert [sample.cells for sample in state.usable] == [{"group": group} for group in GROUPS]
    assert (state.design.case, state.design.control) == (["cancer"], ["healthy"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("S00,cancer,leptin,3,0.3", "lines 4 and 50: the sample 'S00' has the feature 'leptin' twice"),
        ("S00,healthy,renin,3,0.3", "lines 2 and 50: sample S00 has both 'cancer' and 'healthy'"),
        ("s00,cancer,renin,3,0.3", "lines 2 and 50: 'S00' and 's00' seem to be one name"),
        ("S12,cancer,Leptin,3,0.3", "lines 4 and 50: 'leptin' and 'Leptin' seem to be one name"),
        (",cancer,renin,3,0.3", "line 50: the row has no sample ID"),
        ("S00,cancer,,3,0.3", "line 50: the row has no feature"),
    ],
)
def test_a_faulty_row_of_a_long_table_is_named(tmp_path, row, message):
    assert message in survey(tmp_path, {"long.csv": [*long_table(), row], "lb.toml": LONG_ENTRY}).blockers[0]


def test_a_feature_in_two_units_is_refused(tmp_path):
    header, *rows = long_table()
    table = [f"{header},Unit", *(f"{row},pg/ml" for row in rows[:-1]), f"{rows[-1]},ng/mL"]
    assert (
        "insulin is in both pg/ml and ng/mL" in survey(tmp_path, {"long.csv": table, "lb.toml": LONG_ENTRY}).blockers[0]
    )
    assert not survey(tmp_path, {"lb.toml": [*LONG_ENTRY[:-1], LONG_ENTRY[-1][:-1] + ', Unit = "ignored"}']}).blockers


def test_a_word_among_the_values_of_a_long_table_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match="line 50, column Result: 'high' is not a number"):
        matrix_of(
            tmp_path,
            {
                "long.csv": [*long_table(), "S03,healthy,renin,high,0.3", "S01,healthy,renin,2,0.3"],
                "lb.toml": LONG_ENTRY,
            },
        )


def test_a_worksheet_is_read_from_its_header_row_with_its_roles(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    for row in in_columns():
        book.active.append(row.split(","))
    page = book.create_sheet("Plasma")
    table = in_rows(who=[f"P{n // 2}" for n in range(12)], when=[0, 30] * 6, arm=["a"] * 6 + ["b"] * 6, junk=VALUES[0])
    for row in ["a,b,c,d,e,f,g,h", *table]:
        page.append(row.split(","))
    book.save(tmp_path / "study.xlsx")
    entry = ["[[table]]", 'file = "study.xlsx"']
    declared = [*entry, "use = false", *entry, 'worksheet = "Plasma"', "header_row = 2", 'level = "draw"']
    declared += ['key = ["who", "when"]', 'columns = {arm = "label", junk = "ignored", "*" = "feature"}']
    matrix = matrix_of(tmp_path, {"lb.toml": declared})
    assert_holds_the_values(matrix, [f"P{n // 2}_{30 * (n % 2)}" for n in range(12)])
    state = survey(tmp_path)
    assert (state.design.patient, state.design.time, state.design.label) == ("who", "when", "arm")
    assert state.usable[1].cells == {"who": "P0", "when": "30", "arm": "a"}


def test_two_tables_of_draws_are_two_matrices_of_the_same_samples(tmp_path):
    serial = lines("patient,day,test,value", ((p, day, f"x{marker}", value) for p, day, marker, value in SERIAL))
    entry = ["[[table]]", 'level = "draw"', 'key = ["patient", "day"]']
    declared = [*entry, 'file = "a.csv"', 'columns = {"*" = "feature"}']
    declared += [*entry, 'file = "b.csv"', 'columns = {test = "feature", value = "value"}']
    files = {"a.csv": in_rows(patient=PEOPLE, day=DAYS, group=sorted(GROUPS)), "b.csv": serial, "lb.toml": declared}
    state = survey(tmp_path, files)
    assert [source.samples for source in state.matrices] == [set(DRAWS)] * 2
    assert state.usable[1].cells == {"patient": "P0", "day": "30", "group": "cancer"}


@pytest.mark.parametrize("label_row", ["arm," + ",".join("ab" * 6), "arm," + ",".join("12" * 6)])
def test_rows_take_roles_where_samples_are_in_columns(tmp_path, label_row):
    table = [*in_columns(), "spike," + ",".join(map(str, VALUES[0])), label_row]
    declared = ["[[table]]", 'file = "m.csv"', 'samples_in = "columns"', 'rows = {arm = "label", spike = "ignored"}']
    assert_holds_the_values(matrix_of(tmp_path, {"m.csv": table, "lb.toml": declared}))
    assert [sample.cells for sample in survey(tmp_path).usable] == [{"arm": arm} for arm in label_row.split(",")[1:]]


def test_a_declaration_beats_the_layout_of_an_instrument(tmp_path):
    table = lines("sample_id,cell_count,volume_ml", ((name, at, 5 + at % 3) for at, name in enumerate(SAMPLES)))
    assert survey(tmp_path, {"t.csv": table}).signal_families == ["tumour_cells"]
    declared = ["[[table]]", 'file = "t.csv"', 'value_kind = "abundance"', 'columns = {"*" = "feature"}']
    matrix = matrix_of(tmp_path, {"lb.toml": declared})
    assert (matrix.features, matrix.info.scale) == (["cell_count", "volume_ml"], "abundance")


def test_an_assay_file_beats_the_layout_of_an_instrument(tmp_path):
    table = lines(
        f"Protein.Group,Protein.Names,{','.join(SAMPLES)}", ([m, m, *v] for m, v in zip(MARKERS, VALUES, strict=True))
    )
    assert survey(tmp_path, {"t.csv": table}).signal_families == ["proteins"]
    matrix = matrix_of(tmp_path, {"t.assay.json": ['{"table": "t.csv", "value_kind": "abundance"}']})
    assert_holds_the_values(matrix)


def test_an_assay_file_may_be_about_a_long_table(tmp_path):
    stated = ['{"table": "long.csv", "value_kind": "log_abundance"}']
    assert_holds_the_values(matrix := matrix_of(tmp_path, {"long.csv": long_table(), "t.assay.json": stated}))
    assert matrix.info.scale == "log"


def test_an_unused_worksheet_is_hidden_from_the_reader_of_an_instrument(tmp_path):
    book = openpyxl.Workbook()
    for page, shift in ((book.active, 5), (book.create_sheet("Final"), 0)):
        page.append(["SampleID", "Assay", "OlinkID", "NPX"])
        for (row, at), value in np.ndenumerate(VALUES):
            page.append([SAMPLES[at], MARKERS[row], f"OID0000{row}", value + shift])
    book.save(tmp_path / "npx.xlsx")
    declared = ["[[table]]", 'file = "npx.xlsx"', 'worksheet = "Sheet"', "use = false"]
    (matrix,) = collect("proteins", tmp_path, {"lb.toml": declared}).matrices
    np.testing.assert_allclose(matrix.values, VALUES)
    assert not survey(tmp_path).warnings


def test_options_beat_declared_roles_and_take_the_classes_with_them(tmp_path):
    declared = ['case = "b"', "[[table]]", 'file = "m.csv"', 'columns = {arm = "label", "*" = "feature"}']
    survey(tmp_path, {"m.csv": in_rows(id=SAMPLES, arm=["a", "b", "b"] * 4, group=GROUPS), "lb.toml": declared})
    assert survey_folder(tmp_path, folder_options(tmp_path)).design.case == ["b"]
    state = survey_folder(tmp_path, Options(label="group", clinical=["leptin"]).over(folder_options(tmp_path)))
    assert (state.design.case, state.matrices[0].parts[0].feature_columns) == (
        ["cancer"],
        ["albumin", "ferritin", "insulin"],
    )


def test_a_changed_declaration_changes_the_fingerprint_and_is_no_option(tmp_path):
    survey(tmp_path, {"long.csv": long_table(), "lb.toml": LONG_ENTRY})
    before = input_fingerprint(tmp_path, Options())
    survey(tmp_path, {"lb.toml": [*LONG_ENTRY, 'value_kind = "abundance"']})
    assert input_fingerprint(tmp_path, Options()) != before
    assert folder_options(tmp_path).stated() == {}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('file = "markres.csv"', "'markres.csv' is not a file of the folder. Did you mean one of: markers.csv"),
        ('file = "*.tsv"', "'*.tsv' is not a file of the folder"),
        ('file = "markers.csv"\nheader = 2', "'header' is not a key of a table. Did you mean one of: header_row"),
        ('file = "markers.csv"\nlevel = "person"', "level = 'person' must be 'patient'"),
        ('file = "markers.csv"\nkey = "tub"', "'tub' is not a column of markers.csv. Did you mean one of: tube"),
        ('file = "markers.csv"\ncolumns = {leptine = "feature"}', "Did you mean one of: leptin"),
        ('file = "markers.csv"\ncolumns = {leptin = "marker"}', "columns.leptin = 'marker'"),
        ('file = "markers.csv"\nlayout = "long"', "a long table needs a key"),
        ('file = "markers.csv"\nworksheet = "A"', "markers.csv is no workbook"),
        ('file = "markers.csv"\nheader_row = 40', "markers.csv has no rows under a header"),
        ('file = "markers.csv"\nvalue_kind = "counts"', "is not one of raw_counts"),
        ('file = "markers.csv"\nvalue_kind = "partitions"', "lacks the columns sample_id, target"),
        ('file = "markers.csv"\nassay = "protiens"', "Did you mean one of: proteins"),
        ('file = "markers.csv"\ncolumns = {leptin = "label", insulin = "label"}', "both 'leptin' and 'insulin'"),
        ('file = "markers.csv"\n[[table]]\nfile = "markers.csv"', "declares markers.csv twice"),
        ('file = "book.xlsx"', "has the worksheets Sheet and Plasma"),
        ('file = "book.xlsx"\nworksheet = "Plsma"', "is not a worksheet of book.xlsx. Did you mean one of: Plasma"),
        ("use = false", "file is needed"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_cause(tmp_path, entry, message):
    book = openpyxl.Workbook()
    book.create_sheet("Plasma")
    book.save(tmp_path / "book.xlsx")
    assert (
        message in survey(tmp_path, {"markers.csv": in_rows(tube=SAMPLES), "lb.toml": ["[[table]]", entry]}).blockers[0]
    )


PEOPLE, DAYS = [f"P{number // 2}" for number in range(12)], [0, 30] * 6
NAMES = ["ann", "bea", "cal", "dee", "eli", "fay", "gus", "hal", "ida", "jo", "kit", "lou"]
ROWS = [f"row_{number + 1}" for number in range(12)]
SERIAL = [(PEOPLE[at], DAYS[at], m, VALUES[row, at]) for at in range(12) for row, m in enumerate(MARKERS)]
DRAWS = [f"{person}_{day}" for person, day in zip(PEOPLE, DAYS, strict=True)]
OF_ONE = {
    f"{sample}/quant.tsv": lines("feature,norm expr,count", zip(MARKERS, VALUES[:, 0] + 1, VALUES[:, at], strict=True))
    for at, sample in enumerate(SAMPLES)
}
UNKNOWN = {
    "long": (
        {"t.csv": ["Tube,group,what,Result,z", *long_table()[1:]], "samples.csv": SHEET},
        "seems to be a long table",
        SAMPLES,
    ),
    "long draws": ({"t.csv": lines("patient,day,what,signal", SERIAL)}, "seems to be a long table", DRAWS),
    "draws": ({"t.csv": in_rows(patient=PEOPLE, tube=DAYS, group=sorted(GROUPS))}, "'P0' appears twice", DRAWS),
    "no names, and times": ({"t.csv": in_rows(group=GROUPS, visit=["a", "a", "b"] * 4)}, "no column that names", ROWS),
    "in rows": ({"t.csv": in_rows(tube=SAMPLES)}, "does not show whether its samples are", SAMPLES),
    "probes": ({"t.csv": in_rows(Probe=SAMPLES)}, "does not show whether its samples are", SAMPLES),
    "in columns": ({"t.csv": in_columns("what", samples=NAMES)}, "does not show whether its samples are", NAMES),
    "of one sample": (OF_ONE | {"samples.csv": SHEET}, "name quantities", SAMPLES),
}


@pytest.mark.parametrize("case", UNKNOWN)
def test_the_lines_in_the_message_about_an_unknown_table_read_it(tmp_path, case):
    files, cause, samples = UNKNOWN[case]
    state = survey(tmp_path, files)
    (blocker,) = state.blockers
    assert cause in blocker and "No column of samples.csv" not in blocker and not state.usable
    (advice,) = re.findall(r"^\[\[table\]\]\n(?:(?:[\w\"*]+ = .*|\[table\.\w+\]|)\n)+", blocker, re.MULTILINE)
    advice = advice.replace("\n", '\nvalue_kind = "abundance"\n', 1)  # too few values to show their scale
    assert_holds_the_values(matrix_of(tmp_path, {"lb.toml": [advice]}), samples)


@pytest.mark.parametrize(
    "table",
    [
        in_rows(group=GROUPS, sex=["f", "f", "m"] * 4),
        lines(",".join([*MARKERS, "group"]), zip(*VALUES, GROUPS, strict=True)),
    ],
    ids=["labels first", "values first"],
)
def test_the_only_table_with_groups_needs_no_names(tmp_path, table):
    assert "names no samples" in survey(tmp_path, {"t.csv": table}).warnings[0]
    stated = {"lb.toml": ["[[table]]", 'file = "t.csv"', 'value_kind = "abundance"']}
    assert_holds_the_values(matrix_of(tmp_path, stated), ROWS)
    (tmp_path / "lb.toml").unlink()
    assert not survey(tmp_path, {"other.csv": table}).usable  # their first rows need not be one person


def test_a_sheet_with_a_row_for_each_lane_is_no_long_table(tmp_path):
    lanes = lines(
        "sample,lane,reads", ((s, lane, 90 * at + len(lane)) for at, s in enumerate(SAMPLES) for lane in ("a", "bb"))
    )
    assert not survey(tmp_path, {"m.csv": in_columns(), "runs.csv": lanes}).warnings


def test_a_table_of_results_is_no_matrix(tmp_path):
    results = lines("gene,logFC,pvalue", zip(MARKERS, *VALUES[:2, :4], strict=True))
    state = survey(tmp_path, {"de.csv": results, "m.csv": in_columns(), "samples.csv": SHEET})
    assert ([source.title for source in state.matrices], state.warnings) == (["m.csv"], [])
    assert "holds results about features" in state.files[0].reason


@pytest.mark.parametrize(
    "files",
    [
        {"t.csv": in_rows(Probe=SAMPLES, group=GROUPS)},
        {"t.csv": in_rows(Probe=SAMPLES), "samples.csv": [SHEET[0].replace("sample_id", "Probe"), *SHEET[1:]]},
        {"t.csv": in_columns("Probe")},
    ],
)
def test_a_probe_is_a_sample_or_a_feature_by_the_rest_of_the_table(tmp_path, files):
    assert_holds_the_values(matrix_of(tmp_path, files))


def random_folder(seed):
    """A cohort in one of the layouts, among other tables, with names that TOML and patterns must escape."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([4, 12, 45]))
    features = [f'm{n} "x" [a\\b]' if n == 1 else f"g{n}.{'ab'[n % 2]}" for n in range(count)]
    features = [f'"{name.replace(chr(34), 2 * chr(34))}"' for name in features]
    values = rng.lognormal(2, 1, (count, 12)).round(3)
    clinical = {"group": GROUPS, "age": rng.integers(30, 80, 12), "plate": ["a", "b", "c"] * 4, "donor": PEOPLE}
    clinical = {name: cells for name, cells in clinical.items() if rng.random() < 0.8}
    by_file = {s: lines(f"gene,{s}", zip(features, values[:, at], strict=True)) for at, s in enumerate(SAMPLES)}
    sheet = {"samples.csv": lines(",".join(["sample_id", *clinical]), zip(SAMPLES, *clinical.values(), strict=True))}
    by_feature = [[name, *row] for name, row in zip(features, values, strict=True)]
    by_sample = lines(
        ",".join(["sample", *clinical, *features]), zip(SAMPLES, *clinical.values(), *values, strict=True)
    )
    layouts = [
        sheet | {"m[1].csv": ["A title", "", *lines(",".join(["gene", *SAMPLES]), by_feature)]},
        {"m.csv": lines(",".join(["gene", *SAMPLES]), [*by_feature, ["age", *rng.integers(30, 80, 12)]])},
        {"m.csv": lines(",".join(["name", *SAMPLES]), [["group", *GROUPS], *by_feature])},
        {"m.csv": by_sample},
        {"train.csv": by_sample[:9], "validation.csv": by_sample[:1] + by_sample[9:]},
        sheet | {f"by [sample]/{sample}.csv": table for sample, table in by_file.items()},
        sheet | {"long.csv": long_table(), "lb.toml": ["workers = 1", *LONG_ENTRY]},
    ]
    matrix = {"m.csv": lines(",".join(["gene", *SAMPLES]), by_feature)}
    draws = lines("patient,day,volume", zip(PEOPLE, DAYS, rng.integers(2, 9, 12), strict=True))
    patients = lines(
        "patient,group,os_months,os_event", ((p, GROUPS[n], 3 + 7 * n, n % 2) for n, p in enumerate(PEOPLE[::2]))
    )
    keys = lines("sample_id,patient,day", zip(SAMPLES, PEOPLE, DAYS, strict=True))
    layouts.append(matrix | {"samples.csv": keys, "draws.csv": draws, "patients.csv": patients})
    tubes = [f"T{number}" for number in range(12)]
    aliases = lines("sample_id,tube,group", zip(SAMPLES, tubes, GROUPS, strict=True))
    layouts.append(matrix | {"samples.csv": aliases, "n.csv": lines(",".join(["gene", *tubes]), by_feature[:3])})
    others = {
        "de.csv": lines("gene,logFC,pvalue", [["a", 1, 0.1], ["b", 2, 0.2]]),
        "doses.csv": ["id,dose", "x,1", "y,2"],
    }
    return layouts[seed % len(layouts)] | {name: table for name, table in others.items() if rng.random() < 0.5}


def outcome(state):
    found = state.model_dump(include={"samples", "matrices", "design", "signal_families", "blockers"})
    return found | {"design": state.design.model_dump(exclude={"reasons", "confidence", "candidates"})}


@pytest.mark.parametrize("seed", range(27))
def test_running_with_the_printed_file_changes_nothing(tmp_path, seed):
    survey(tmp_path, random_folder(seed))
    state, text = survey_as_toml(tmp_path, folder_options(tmp_path))
    assert len(state.usable) == 12 and "[[table]]" in text
    (tmp_path / "lb.toml").write_text(text)
    again, same_text = survey_as_toml(tmp_path, folder_options(tmp_path))
    assert (outcome(again), same_text) == (outcome(state), text)


def test_scan_prints_a_short_file_with_its_flags(tmp_path):
    genes = [f"G{number}" for number in range(3000)]
    wide = lines(
        ",".join(["sample", "group", *genes]),
        (
            [s, g, *np.linspace(1, at + 2.3, 3000).round(3)]
            for at, (s, g) in enumerate(zip(SAMPLES, GROUPS, strict=True))
        ),
    )
    singles = {
        f"own/{s}.tsv": lines("gene,level", zip(MARKERS, VALUES[:, at], strict=True)) for at, s in enumerate(SAMPLES)
    }
    survey(tmp_path / "in", {"wide.csv": wide} | singles)
    result = CliRunner().invoke(main, ["scan", str(tmp_path / "in"), "--toml", "--goal", 'a "b"\nc = 1'])
    printed = tomllib.loads(result.stdout)
    assert {key: printed[key] for key in ("goal", "case")} == {"goal": 'a "b"\nc = 1', "case": ["cancer"]}
    assert {table["file"]: table["columns"] for table in printed["table"]} == {
        "own/S*.tsv": {"level": "value"},
        "wide.csv": {"group": "label", "*": "feature"},
    }
