"""What every contract is held to, and what happens to a plug-in that breaks the rules."""

import inspect
import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_origin, get_type_hints

import pytest
from cohorts import lb, write_table_cohort
from pydantic import Field, ValidationError, field_validator

from lb_agent.autopilot.requests import FollowUpRequest, question_of
from lb_assets.assay import AssayOutput, AssaySettings, Code, FeatureSpec, Finding, FollowUp, Measure, Reader
from lb_assets.assay.registry import ENTRY_POINT_GROUP, FEATURE_BOOK, FINDINGS, FOLLOW_UPS, PluginError, load_assays
from lb_assets.errors import AdvisedError
from lb_assets.options import Options, Settings
from lb_assets.stages.assays import _as_declared
from lb_assets.survey.folder import survey_folder
from lb_assets.workspace.registry import find_dataset, load_dataset, register

ROOT = Path(__file__).parents[2]
BUILT_IN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][ENTRY_POINT_GROUP]


def references():
    """Each `Code` of each contract, with the type that its field gives it."""
    for owner in (*FEATURE_BOOK.values(), *FOLLOW_UPS.values()):
        for name, hint in get_type_hints(type(owner)).items():
            if isinstance(code := getattr(owner, name, None), Code):
                (wanted,) = get_args(hint if get_origin(hint) is Code else get_args(hint)[0])
                yield code, wanted, getattr(owner, "options", AssaySettings)


def test_the_code_of_every_contract_meets_its_protocol():
    for code, wanted, options in references():
        if get_origin(wanted):
            assert all(isinstance(reader, Reader) for reader in code.load()), code
            continue
        _, *asked = inspect.signature(wanted.__call__).parameters.values()
        signature, is_open = inspect.signature(code.load()), asked[-1].kind is asked[-1].VAR_KEYWORD
        (signature.bind_partial if is_open else signature.bind)(
            *(None for own in asked if own.kind in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD)),
            **{own.name: None for own in asked if own.kind is own.KEYWORD_ONLY},
        )
        for hint in (parameter.annotation for parameter in signature.parameters.values()):
            for stated in (hint, *get_args(hint)):  # it asks for no options but its contract's
                if inspect.isclass(stated) and issubclass(stated, AssaySettings):
                    assert issubclass(options, stated), code


def test_built_in_assays_are_found_as_declared_and_in_the_order_of_their_columns():
    assert (
        set(FEATURE_BOOK) == set(BUILT_IN) == {path.parent.name for path in ROOT.glob("lb_assets/assays/*/contract.py")}
    )
    backwards = load_assays(reversed([*entry_points(group=ENTRY_POINT_GROUP)]))
    assert " ".join(backwards) == (
        "fragmentomics nucleosomes copy_number tracks enrichment variants residual_disease panel methylation "
        "methylation_array tissue_of_origin digital_pcr small_rna metabolites tumour_cells vesicles proteins "
        "cell_free_rna feature_table external_tools"
    )
    assert all(issubclass(Settings, spec.options) for spec in FEATURE_BOOK.values())
    orders = [finding.order for finding in FINDINGS.values() if finding.label]
    assert len(set(orders)) == len(orders)


@pytest.mark.parametrize("name", ["digital_pcr", "tissue_of_origin", "tumour_cells"])
def test_at_most_one_file_of_the_core_names_an_assay(name):
    allowed = (f"lb_assets/assays/{name}/", "lb_assets/simulate/", "lb_agent/evaluation/")
    sources = [path for path in ROOT.glob("lb_a*/**/*") if path.is_file() and "__pycache__" not in path.parts]
    naming = [path.relative_to(ROOT).as_posix() for path in sources if name.encode() in path.read_bytes()]
    assert len(outside := [path for path in naming if not path.startswith(allowed)]) <= 1, outside


def contract(**fields):
    usual = {"name": "mine", "title": "Mine", "description": "", "accepts": ("mine",), "collect": Code("mine:collect")}
    return FeatureSpec(**usual | fields)


def load_with(monkeypatch, spec, name="mine"):
    monkeypatch.setitem(sys.modules, "my_plugin", SimpleNamespace(SPEC=spec, __spec__=None))
    return load_assays([EntryPoint(name, "my_plugin:SPEC", ENTRY_POINT_GROUP), *entry_points(group=ENTRY_POINT_GROUP)])


class AnotherManifest(AssaySettings):
    manifest: int | None = None


class AnotherReference(AssaySettings):
    reference: Path | None = Field(default=None, description="Mine.")


def measure(name):
    return (Measure(name=name, title="", definition=""),)


def follow_up(kind):
    return (FollowUp(kind, Code("mine:answer"), task_sequence=(), required_outputs=(), verification_standard=""),)


@pytest.mark.parametrize(
    ("fields", "clash", "owner"),
    [
        ({"aliases": ("ddPCR",)}, "name 'ddpcr'", "the assay digital_pcr of the package plasmagraph"),
        ({"options": AnotherManifest}, "option 'manifest'", "the assay methylation_array"),
        ({"options": AnotherReference}, "option 'reference'", "Plasmagraph itself"),
        ({"measures": measure("tumour_fraction")}, "measure 'tumour_fraction'", "the assay copy_number"),
        ({"measures": measure("label")}, "measure 'label'", "Plasmagraph itself"),
        ({"findings": (Finding("raised_tissue", "Mine"),)}, "finding 'raised_tissue'", "the assay tissue_of_origin"),
        ({"findings": (Finding("outlier", "Mine"),)}, "finding 'outlier'", "Plasmagraph itself"),
        ({"own_follow_ups": follow_up("count_once")}, "follow-up 'count_once'", "Plasmagraph itself"),
    ],
)
def test_a_clash_names_both_sides(monkeypatch, fields, clash, owner):
    with pytest.raises(PluginError, match=f"The assay mine has the {clash}, and so has {owner}"):
        load_with(monkeypatch, contract(**fields))


def test_a_validator_cannot_silently_replace_anothers(monkeypatch):
    def checked(name):
        check = field_validator(name)(lambda value: value)
        return type("Own", (AssaySettings,), {"__annotations__": {name: int | None}, name: None, "check": check})

    specs = SimpleNamespace(a=contract(name="a", options=checked("x")), b=contract(name="b", options=checked("y")))
    monkeypatch.setitem(sys.modules, "my_plugin", SimpleNamespace(specs=specs, __spec__=None))
    with pytest.raises(PluginError, match="The assay b has the validator of options 'check', and so has the assay a"):
        load_assays(EntryPoint(name, f"my_plugin:specs.{name}", ENTRY_POINT_GROUP) for name in "ab")


def test_an_outside_assay_comes_last_and_may_share_a_declaration(monkeypatch):
    shared = contract(name="aaa", findings=(FINDINGS["raised_tissue"],), options=FEATURE_BOOK["variants"].options)
    assert list(load_with(monkeypatch, shared, "aaa")) == [*FEATURE_BOOK, "aaa"]


def test_what_does_not_load_is_named(monkeypatch):
    with pytest.raises(PluginError, match=r"assay gone cannot be loaded.*No module named 'no_such_module'"):
        load_assays([EntryPoint("gone", "no_such_module:SPEC", ENTRY_POINT_GROUP)])
    with pytest.raises(PluginError, match=r"assay mine cannot be loaded.*my_plugin:SPEC is not a FeatureSpec"):
        load_with(monkeypatch, "text")
    with pytest.raises(PluginError, match=r"assay other cannot be loaded.*is named 'mine'"):
        load_with(monkeypatch, contract(), "other")
    with pytest.raises(PluginError, match="Install Plasmagraph again"):
        load_assays([])


class WithDefault(AssaySettings):
    depth: int = 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"options": WithDefault}, "the default of depth must be None"),
        ({"settings": ("depth",)}, "depth: not among its options"),
        ({"technical_measures": ("depth",)}, "depth: not among its measures"),
        ({"colect": None}, "colect"),
    ],
)
def test_a_contract_that_contradicts_itself_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        contract(**fields)


def test_an_option_of_its_own_keys_the_cache_unless_it_is_for_the_cohort():
    own = FEATURE_BOOK["metabolites"].options
    spec = contract(options=own, settings=("reference",), cohort_settings=("targets", "max_qc_rsd"))
    assert spec.cached_by == ["reference", "peak_normalisation"]
    assert (
        "trim_ends" in FEATURE_BOOK["methylation"].cached_by
        and "tile_size" not in FEATURE_BOOK["methylation"].cached_by
    )


def test_an_assay_fills_its_own_columns_and_no_others():
    spec = contract(measures=measure("mine"))
    assert _as_declared(spec, AssayOutput({"a": {}})).measures == {"a": {"mine": None}}
    with pytest.raises(PluginError, match="The assay mine gave label and tumour_fraction, which"):
        _as_declared(spec, AssayOutput({"a": {"tumour_fraction": 0.5}, "b": {"label": "cancer"}}))


def test_what_an_uninstalled_assay_left_is_kept_and_has_no_effect(tmp_path, lb_home):
    folder = write_table_cohort(tmp_path / "study")
    register(dataset := find_dataset(folder, out=tmp_path / "out", flags=Options(label="group")))
    (record,) = lb_home.glob("datasets/*.json")
    record.write_text(record.read_text().replace('"label"', '"high_yield": 30, "label"'))
    assert load_dataset(dataset.id).options().stated() == {"label": "group"}
    register(find_dataset(folder, flags=Options(budget=1)))
    assert json.loads(record.read_text())["remembered"] == {"high_yield": 30, "label": "group", "budget": 1}
    register(find_dataset(folder, reset=True))
    assert json.loads(record.read_text())["remembered"] == {}

    with pytest.raises(AdvisedError, match="that can be asked for are group_comparison"):
        question_of(FollowUpRequest(kind="every_reading", samples=["P00"]), survey_folder(folder, Options()))


def test_a_flag_takes_a_list_only_where_its_option_is_one(tmp_path):
    folder = write_table_cohort(tmp_path / "study")
    flags = ["--enrichment", "None", "--motif-lengths", "160-170", "--ch-genes", "A,B", "--ch-genes", "C"]
    stated = json.loads(lb("scan", folder, "--json", *flags))["options"]
    assert stated == {"enrichment": "none", "motif_lengths": "160-170", "ch_genes": ["A", "B", "C"]}


def test_the_list_of_commands_loads_no_assay():
    script = "import sys; from lb_agent.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    assert not re.search(r"lb_assets\.assay", subprocess.check_output([sys.executable, "-c", script], text=True))
