"""Use each feature that stores something, on tiny simulated input."""

import random

from bin_counts import write_counts, write_gc
from cohorts import lb, write_fragments, write_sheet, write_table_cohort, write_unknown_table
from converted_reads import library, random_genome, write_genome, write_reads
from running_ui import ask, new_session, running_ui
from scripted_model import ScriptedModel, call
from stand_in import MOTIFS, install_stand_in

import lb_agent
from lb_agent.chat.privacy.marks import Handles, shared_handles
from lb_agent.knowledge.guard import registered_names


def use_everything(root):
    lung, colon, reads = (root / "studies" / name for name in ("lung", "colon", "reads"))
    write_table_cohort(lung, people=24, stage=["early"] * 12 + ["late"] * 12)
    write_table_cohort(colon, people=24, seed=1)
    for seed, name in enumerate(names := ["R1", "R2"]):
        write_fragments(reads / f"{name}.frag.bed", seed=seed, count=600)
    write_sheet(reads, names, group=["cancer", "healthy"])
    _analyse(lung, colon)
    _analyse_further(lung)
    _measure_alone(root, reads)
    _call_methylation(root / "converted")
    _use_a_tool(root, reads)
    _converse(lung)
    _keep_skills()
    registered_names()
    with running_ui(root) as ui:
        ui.finished(ask(ui.client, "POST", f"{new_session(ui.client, reads)}/autopilot", {}))


def _analyse(lung, colon):
    lb("joint", lung.parent, "--out", "results/joint")
    with ScriptedModel("[]") as planner:
        lb("models", "add", "home", "--model", "any", "--url", planner.url, "--local")
        lb("run", lung, "--out", "results/lung", "--planner", "home")
    lb("run", lung, "--reset", "--covariates", "stage")
    asked = {"kind": "group_comparison", "column": "stage", "case": ["late"]}
    lb_agent.request_follow_up(lb_agent.scan_project_profile(lung), asked)
    lb("predict", "results/lung", colon, "--out", "results/colon")
    lb("methods", "--query", "copy number", "--limit", 1, "--out", "results/advice")
    lb("eval", "--type", "variant_origin", "--limit", 1, "--out", "results/scores")


def _analyse_further(lung):
    """A named analysis, a model of several classes, a declared table, and patients over time."""
    lb("run", lung, "--name", "adjusted", "--covariates", "stage", "--out", "results/lung-adjusted")
    origins = write_table_cohort(lung.with_name("origins"), people=24, group=["colon", "healthy", "lung"] * 8)
    lb("run", origins, "--out", "results/origins")
    unnamed = write_table_cohort(lung.with_name("unnamed"), people=12, seed=2, group=["colon", "healthy", "lung"] * 4)
    lb("predict", "results/origins", unnamed, "--out", "results/named")
    declared = '{file = "lab.csv", layout = "long", key = "Röhrchen", columns = {Stoff = "feature", Menge = "value"}}'
    lb("run", write_unknown_table(lung.with_name("lab")), "--declare", declared, "--out", "results/lab")
    (trial := lung.with_name("trial")).mkdir()
    (trial / "draws.csv").write_text("patient,day,ctdna_vaf\nA1,0,1.8\nA1,84,0\nA2,0,2.5\nA2,84,9\n")
    lb("run", trial, "--out", "results/trial")


def _call_methylation(folder):
    folder.mkdir()
    genome = random_genome(random.Random(0), chr1=5000)
    reads = library(genome, 400, lambda rng, *_: rng.random() < 0.7)
    bam, reference = write_reads(folder / "M1.bam", genome, reads), write_genome(folder / "genome.fa", genome)
    lb("methylation", bam, "--reference", reference, "--out", "calls/M1")


def _measure_alone(root, reads):
    lb("fragments", reads / "R1.frag.bed", "--out", "scans/R1")
    counts = write_counts(root / "counts" / "W1.wig", 0.2)
    lb("cnv", counts, "--gc", write_gc(counts.parent), "--out", "scans/W1")


def _use_a_tool(root, reads):
    install_stand_in(root)
    lb("tools", "run", "finaletoolkit", "--dataset", reads, "--out", "results/reads", "--", *MOTIFS)
    lb("tools", "status", "--out", "results/advice")


def _converse(lung):
    with ScriptedModel(call("run_python", code="print(1)"), "P07 is ordinary.") as model:
        agent = lb_agent.Agent(lung, llm=model.profile())
        agent.go("Run a check on P07.", run=True)
    with ScriptedModel(call("scan_dataset"), call("run_analysis"), "There are {{r1.samples.ok}} samples.") as model:
        lb_agent.Agent(lung.with_name("origins"), llm=model.profile()).ask("How many are there?")
    lb("conversations", "rename", agent.conversation.id, "Lung pilot")
    lb("conversations", "link", agent.conversation.id)
    lb("memory", "remember", "Give intervals.")
    lb("memory", "remember", "The tube of P07 was cracked.", "--task", agent.conversation.id)
    lb("public", lung)
    with shared_handles(Handles()) as handles:
        handles.handle_of("sample", "P07")


def _keep_skills():
    lb("skills", "remember", "Keep technical replicates apart.")
    draft = lb_agent.draft_skill_change("cohort-design", "Our rules", additions=["Match on age."])
    lb_agent.decide_skill_draft(draft.id, "accept")
    lb_agent.draft_skill_change("cohort-design", "Our rules", additions=["Match on sex."])
