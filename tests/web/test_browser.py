"""The page, in Chromium, against a real `lb ui`. Each test also fails on a console error or a foreign request."""

import re
import zipfile
from statistics import mean

import pytest
from cohorts import read_tsv, summary, write_table_cohort, write_unknown_table
from playwright.sync_api import expect, sync_playwright
from running_ui import ask, new_session
from scripted_model import Reply, ScriptedModel, call

from lb_agent import run_autopilot
from lb_assets.simulate.cohort import CONTAMINATED_SAMPLE, simulate_cases_and_controls

pytestmark = pytest.mark.xdist_group("ui")
MARKUP = "<img src=x onerror=alert()>"
SKILL = "default:fragmentomics"
JOB_MILLISECONDS = 600_000
expect.set_options(timeout=60_000)


class Visitor:
    """A browser profile that has opened the link."""

    def __init__(self, browser, ui):
        self.ui, self.faults, self.context = ui, [], browser.new_context(viewport={"width": 1366, "height": 800})
        self.context.set_default_timeout(60_000)
        self.context.on("console", self._check_message)
        self.context.on("weberror", lambda error: self.faults.append(str(error.error)))
        self.context.on("request", self._check_origin)
        self.page = self.context.new_page()
        self.page.goto(ui.link)
        self.root = self.page.url.partition("#")[0]

    def _check_message(self, message):
        if message.type == "error":
            self.faults.append(f"{message.text} at {message.location['url']}")

    def _check_origin(self, request):
        if not request.url.removeprefix("blob:").startswith((f"{self.ui.url}/", "data:")):
            self.faults.append(f"a request to {request.url}")

    def close(self):
        self.context.close()
        assert self.faults == []

    def was_refused(self, status):
        """Chromium logs each 4xx, even one that the page explains."""
        assert [fault for fault in self.faults if f"status of {status}" not in fault] == [] != self.faults
        self.faults.clear()

    def role(self, role, name):
        return self.page.get_by_role(role, name=name, exact=True)

    def press(self, name):
        """By keyboard, as every control must work."""
        expect(control := self.role("button", name).or_(self.role("link", name))).to_be_enabled()
        control.press("Enter")

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def open(self, address):
        self.page.goto(f"{self.root}#/{address.replace('/api/session', 'study')}")
        if not address:  # a study stays on the screen until the next view has loaded, and has the same buttons
            expect(self.role("navigation", "Study")).to_have_count(0)

    def add_folder(self, folder):
        self.press("Add a folder")
        self.role("textbox", "Folder").fill(str(folder))
        self.press("Add this folder")

    def job_is(self, state):
        expect(self.role("region", "Job")).to_contain_text(state)

    def job_ends(self, state):
        expect(self.role("button", "Dismiss")).to_be_visible(timeout=JOB_MILLISECONDS)
        assert state in self.role("region", "Job").inner_text()

    def say(self, text):
        self.role("textbox", "Message").fill(text)
        self.role("textbox", "Message").press("Enter")

    def column(self, table, number):
        return self.role("table", table).locator(f"tbody td:nth-child({number})")


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def user(browser, ui):
    yield (visitor := Visitor(browser, ui))
    visitor.close()


@pytest.fixture(scope="module")
def demo(browser, ui):
    """The demo folder, added, cancelled once and run, all from the page. Gives its session and its result folder."""
    simulate_cases_and_controls(ui.root / "demo")
    user = Visitor(browser, ui)
    user.press("Add a folder")
    user.press("demo")
    expect(user.role("list", "In this folder")).to_contain_text("S01.bam")
    user.press("Add this folder")
    expect(user.role("region", "Plan")).to_contain_text("24 samples")
    expect(user.role("combobox", "Role of cancer")).to_have_value("case")
    user.press("Confirm groups")
    expect(user.role("region", "Groups")).to_contain_text("Confirmed")
    user.press("Report")
    expect(user.role("heading", "No results yet")).to_be_visible()

    user.press("Run analysis")
    user.press("Cancel")
    user.job_ends("Analysis cancelled")
    user.press("Run analysis")
    user.job_is("Analysis running")
    user.page.reload()
    expect(user.role("progressbar", "Progress")).to_be_visible()
    user.job_ends("Analysis finished")
    expect(user.page.get_by_title("Report")).to_be_visible()

    session = f"/api/session/{user.page.url.split('/')[-2]}"
    user.close()
    (source,) = ask(ui.client, "GET", f"{session}/sources")
    return session, ui.root / source["out"]


def test_the_report_is_read_and_the_results_are_downloaded(user, demo):
    session, out = demo
    user.open(f"{session}/report")
    expect(user.page.frame_locator("iframe").locator(".headline")).to_have_text(summary(out)["answer"])
    user.press("Patients")
    patient = read_tsv(out / "tables/patient_pages.tsv")[1]["patient"]
    user.press(patient)
    expect(user.page.frame_locator("iframe").locator("h1")).to_contain_text(patient)
    user.press("Downloads")
    with user.page.expect_download() as download:
        user.press("Download all as ZIP")
    with zipfile.ZipFile(download.value.path()) as packed:
        assert packed.read(f"{summary(out)['dataset']}/samples.tsv") == (out / "samples.tsv").read_bytes()


def test_results_warn_of_a_changed_folder_and_advice_names_no_flag(user, demo):
    session, _ = demo
    dataset = f"/api/datasets/{ask(user.ui.client, 'GET', f'{session}/sources')[0]['id']}"
    ask(user.ui.client, "PATCH", dataset, {"watched": False})
    (late := user.ui.root / "demo/late.gmt").touch()
    user.open(f"{session}/agenda")
    expect(warning := user.page.locator(".stale")).to_contain_text("out of date")
    late.unlink()
    user.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(warning).to_be_hidden()

    ask(user.ui.client, "PATCH", f"{session}/sources/demo", {"options": {"exclude": "nobody"}})
    user.press("Data")
    expect(user.page.get_by_role("alert")).to_contain_text("The option “Exclude” 'nobody' matches no sample")
    user.press("Forget Exclude")
    expect(user.role("region", "Plan")).to_contain_text("up to date")


def test_a_sorted_table_and_an_open_sample_survive_a_reload(user, demo):
    session, out = demo
    rows = sorted(read_tsv(out / "samples.tsv"), key=lambda row: -float(row["short_fraction"]))
    user.open(f"{session}/tables")
    user.press("short_fraction")
    expect(user.column("samples.tsv", 1).first).to_have_text(rows[-1]["sample_id"])
    user.keys("Enter")  # the focus has stayed on the heading
    expect(user.column("samples.tsv", 1)).to_have_text([row["sample_id"] for row in rows])
    user.press(CONTAMINATED_SAMPLE)

    user.page.reload()
    (row,) = (row for row in rows if row["sample_id"] == CONTAMINATED_SAMPLE)
    drawer = user.role("dialog", f"Sample {CONTAMINATED_SAMPLE}")
    expect(drawer).to_contain_text("Likely to hold genomic DNA")
    expect(drawer).to_contain_text(f"{int(row['fragments']):,}")
    user.keys("Escape")
    expect(user.column("samples.tsv", 1)).to_have_text([row["sample_id"] for row in rows])


def test_a_table_is_searched_by_number_sorted_in_place_and_downloaded_as_shown(user, demo):
    session, out = demo
    rows = read_tsv(out / "samples.tsv")
    user.open(f"{session}/tables")
    grid, heading = user.role("group", "samples.tsv, scrollable"), user.role("columnheader", "tumour_evidence")
    heading.scroll_into_view_if_needed()
    scrolled = grid.evaluate("grid => grid.scrollLeft")
    user.press("tumour_evidence")
    expect(heading).to_have_attribute("aria-sort", "ascending")
    assert grid.evaluate("grid => grid.scrollLeft") == scrolled > 0

    user.role("searchbox", "Search samples.tsv").fill(f"{int(rows[14]['fragments']):,}")
    expect(user.column("samples.tsv", 1)).to_have_text([rows[14]["sample_id"]])

    user.open(f"{session}/tables?table=tables/copy_number_segments.tsv&only=S15")
    expect(user.role("table", "copy_number_segments.tsv")).to_be_visible()
    with user.page.expect_download() as download:
        user.press("Download these rows")
    segments = read_tsv(out / "tables/copy_number_segments.tsv")
    assert read_tsv(download.value.path()) == [row for row in segments if row["sample_id"] == "S15"] != []


def test_a_doubted_sample_is_excluded_and_included_again(user, demo):
    session, _ = demo
    user.open(f"{session}/data")
    user.press(f"Exclude {CONTAMINATED_SAMPLE}")
    expect(user.role("region", "Plan")).to_contain_text("23 samples")
    user.open(f"{session}/tables?sample={CONTAMINATED_SAMPLE}")
    expect(drawer := user.role("dialog", f"Sample {CONTAMINATED_SAMPLE}")).to_contain_text("Excluded")
    flags = ask(user.ui.client, "GET", f"{session}/sample", sample_id=CONTAMINATED_SAMPLE)["qc_flags"]
    expect(drawer).to_contain_text("(expected at most")
    assert not [name for name in flags.split(",") if name in user.page.locator("body").inner_text()]
    user.press("Include it again")
    expect(user.page.locator(".toast")).to_contain_text("part of the next run")
    assert "exclude" not in ask(user.ui.client, "GET", f"{session}/scan")["options"]


def test_the_signature_is_shown_and_open_returns_to_the_same_study(user, demo):
    session, out = demo
    before = ask(user.ui.client, "GET", "/api/conversations")
    user.press("Open demo")
    user.press("Signature")
    expect(user.page.locator(".formula").first).to_have_text(summary(out)["signature"]["formula"])
    expect(user.page.get_by_role("main")).to_contain_text("12 cancer against 12 healthy")
    assert session.split("/")[-1] in user.page.url
    assert len(ask(user.ui.client, "GET", "/api/conversations")) == len(before)


def test_timelines_lead_to_a_draw_and_its_patient(user, tmp_path):
    (folder := tmp_path / "serial").mkdir()
    draws = [f"P{n}_{day},P{n},{day},{0.2 * (n / 3) ** (day / 30):.4f}" for n in (1, 2, 4) for day in (0, 30, 60)]
    (folder / "samples.csv").write_text("\n".join(["sample_id,patient,day,tumour_fraction", *draws]))
    run_autopilot(folder, out=tmp_path / "out", budget=0)
    user.open(f"{new_session(user.ui.client, folder, out=str(tmp_path / 'out'))}/patients")
    expect(user.role("region", "Spider plot").get_by_role("img")).to_be_visible()
    user.role("table", "monitoring.tsv").get_by_role("button", name="P2_30").click()
    user.press("The patient's page")
    expect(user.page.frame_locator("iframe").locator("h1")).to_contain_text("P2")


def test_an_unknown_table_is_declared_in_a_form(user, tmp_path):
    user.add_folder(folder := write_unknown_table(tmp_path / "unknown"))
    expect(user.page.get_by_role("alert")).to_contain_text("Declare it below.")
    expect(user.page.get_by_role("main")).not_to_contain_text("[[table]]")
    user.press("Declare lab.csv")
    user.role("combobox", "Role of Menge").select_option("ignored")
    user.press("Read it so")
    expect(problem := user.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("one value")
    user.was_refused(400)
    user.role("combobox", "Role of Menge").select_option("value")
    expect(problem).to_have_count(0)
    user.press("Read it so")
    expect(user.role("region", "Plan")).to_contain_text("12 samples")
    assert [path.name for path in folder.iterdir()] == ["lab.csv"]
    user.press("Forget lab.csv")
    expect(user.role("region", "Plan")).to_contain_text("Blocked")


def test_changed_groups_last_until_they_are_confirmed_or_undone(user, tmp_path):
    session = new_session(user.ui.client, write_table_cohort(tmp_path / "swapped"))
    user.open(f"{session}/data")
    user.role("combobox", "Role of cancer").select_option("control")
    user.role("combobox", "Role of healthy").select_option("case")
    (question := user.role("textbox", "Your question")).fill("check the quality")
    before = question.element_handle()
    user.press("Save")
    before.wait_for_element_state("hidden")
    expect(user.role("combobox", "Role of cancer")).to_have_value("control")

    user.press("Report")
    expect(user.page.locator(".unconfirmed")).to_be_visible()
    user.press("Run analysis")
    expect(message := user.page.locator(".toast")).to_contain_text("Confirm groups first")
    main = user.page.get_by_role("main").bounding_box()
    assert message.bounding_box()["y"] >= main["y"] + main["height"] - 1  # it covers nothing
    user.press("See the groups")
    expect(message).to_have_count(0)
    expect(user.role("combobox", "Role of healthy")).to_have_value("case")
    user.press("Undo the change")
    expect(user.role("combobox", "Role of healthy")).to_have_value("control")
    expect(user.role("region", "Groups")).not_to_contain_text("Not confirmed")


def test_points_are_selected_by_pointer_and_by_keyboard(user, demo):
    session, out = demo
    points = read_tsv(out / "figures/projections.tsv")
    points = sorted((one for one in points if one["matrix"] == points[0]["matrix"]), key=lambda one: float(one["x"]))
    user.open(f"{session}/figures")
    plot, selection = user.page.get_by_role("application"), user.page.locator(".selection")
    expect(plot.locator("path.series-0")).to_be_visible()

    box, mouse = plot.bounding_box(), user.page.mouse
    mouse.move(box["x"] + box["width"] - 2, box["y"] + 2)
    mouse.down()
    mouse.move(box["x"] + box["width"] * 0.6, box["y"] + box["height"] - 2)
    mouse.up()
    expect(selection).to_contain_text(f"1 sample selected: {points[-1]['sample_id']}")

    user.page.reload()
    plot.press("ArrowRight")
    user.keys("Space", "ArrowRight", "ArrowRight", "Space")
    chosen = sorted(points[place]["sample_id"] for place in (0, 2, -1))
    expect(selection).to_contain_text(f"3 samples selected: {', '.join(chosen)}")
    user.press("Do the findings depend on them?")
    user.job_is("Follow-up running")
    user.job_ends("Follow-up finished")
    asked = [concept["parameters"].get("samples") for concept in ask(user.ui.client, "GET", f"{session}/agenda")]
    assert chosen in asked


def test_a_selected_gain_is_followed_up_in_its_sample_and_its_run_opens_in_dagster(user, demo):
    session, out = demo
    bins = [row for row in read_tsv(out / "figures/copy_number_genome.tsv") if row["chrom"] == "chr1"]
    sample, gained = bins[0]["sample_id"], mean(float(row["log2"]) for row in bins[5:11])
    user.open(f"{session}/figures?figure=copy_number_genome")
    user.page.get_by_role("application").press("Home")
    user.keys(*["ArrowRight"] * 5, *["Shift+ArrowRight"] * 5)
    user.press(f"Look closer at chr1:5\N{EN DASH}11 Mb in {sample}")
    (typed := user.role("spinbutton", "To (Mb)")).fill("2")
    before = typed.element_handle()
    user.job_is("Follow-up")
    user.job_ends("Follow-up finished")
    before.wait_for_element_state("hidden")  # the tab was drawn afresh
    user.keys("End", "0")
    expect(typed).to_have_value("20")
    user.press("See the agenda")

    parameters = {"matrix": "copy_ratios", "region": "chr1:5000000-11000000", "samples": [sample]}
    (concept,) = (one for one in ask(user.ui.client, "GET", f"{session}/agenda") if one["parameters"] == parameters)
    card = user.page.get_by_role("article").filter(has_text=concept["question"])
    expect(card).to_contain_text(f"In chr1:5-11 Mb, {sample} has a log2 copy ratio of {gained:.2f} (6 bins)")
    expect(card).to_contain_text("in 12 controls: higher")
    with user.context.expect_page() as opened:
        card.get_by_role("link", name="Dagster run").press("Enter")
    expect(opened.value.get_by_text(concept["run_id"][:8]).first).to_be_visible(timeout=JOB_MILLISECONDS)
    expect(opened.value.get_by_text("Success", exact=True).first).to_be_visible()


def test_a_chat_streams_and_its_draft_stays_with_its_turn(user, tmp_path):
    client = user.ui.client
    instructions = ask(client, "GET", f"/api/skills/{SKILL}/load")["instructions"]
    heading = instructions.strip().splitlines()[0]
    change = {"additions": ["Give medians first."], "replacements": [{"old": heading, "new": MARKUP}]}
    script = (
        call("draft_skill_change", skill=SKILL, reason="You prefer medians.", **change),
        f"I have **drafted** it for 77.7% of {MARKUP} [cases](http://127.0.0.1:1/).",
        Reply("This answer never comes to its end. ", ending="hang"),
    )
    user.open(f"{new_session(client, write_table_cohort(tmp_path / 'cohort'))}/chat")
    user.press("Set up a model")
    with ScriptedModel(*script) as model:
        user.press("Add a model")
        user.role("combobox", "Where it runs").select_option(label="A server of your own")
        user.role("combobox", "Protocol").select_option("anthropic")
        for name, value in {"Address": model.url, "Model": "scripted", "Name": "scripted"}.items():
            user.role("textbox", name).fill(value)
        user.press("Save")
        expect(user.role("region", "scripted")).to_contain_text("In use")
        user.page.go_back()

        (note := tmp_path / "Jane Roe.txt").write_text("A note.")
        with user.page.expect_file_chooser() as chooser:
            user.press("Attach a file")
        chooser.value.set_files(note)
        expect(user.role("button", f"Remove {note.name}")).to_be_visible()
        user.say(f"Always give medians first. {MARKUP}")
        first, second = (user.page.get_by_role("article").nth(place) for place in (0, 1))
        expect(first.locator(".prose strong")).to_have_text("drafted")
        expect(first.locator(".question")).to_contain_text(note.name)
        expect(first.locator(".prose")).to_contain_text(f"77.7% [unverified] of {MARKUP}")
        expect(first.locator("img, .prose a")).to_have_count(0)
        expect(first.locator(".tool summary")).to_have_text("Draft skill changeDone")
        expect(first.get_by_role("deletion")).to_have_text(heading)
        user.press("Accept change 2")
        expect(first.locator(".hunk").last).to_contain_text("Accepted")

        user.say("Go on.")
        expect(second).to_contain_text("This answer never")
        user.page.reload()
        expect(second).to_contain_text("This answer never")
        user.press("Stop")
        expect(second).to_contain_text("Stopped.")
        assert "Roe" not in model.sent
    ask(client, "DELETE", "/api/llm/config/scripted")

    user.page.reload()
    expect(first.locator(".hunk").last).to_contain_text("Accepted")
    expect(second.locator(".draft")).to_have_count(0)
    user.press("fragmentomics")
    expect(user.role("heading", "Skills")).to_be_visible()
    user.press("Reject change 1")
    expect(user.role("button", "Reject change 1")).to_have_count(0)
    expect(user.role("region", "fragmentomics").locator(".document")).to_contain_text("Give medians first.")
    assert MARKUP not in ask(client, "GET", f"/api/skills/{SKILL}/load")["instructions"]


def test_no_other_port_of_this_host_is_sent_the_token(user):
    assert [cookie["value"] for cookie in user.context.cookies(user.root)] == [user.ui.token]
    assert user.context.cookies("http://127.0.0.1:1/") == []  # what it would send; nothing is requested


def test_a_bad_folder_is_explained_and_leaves_no_study(user, tmp_path):
    before = ask(user.ui.client, "GET", "/api/conversations")
    user.add_folder(tmp_path / "absent")
    expect(user.page.get_by_role("dialog").get_by_role("alert").last).to_contain_text(re.compile("absent.*folder"))
    assert ask(user.ui.client, "GET", "/api/conversations") == before
    user.was_refused(400)

    user.role("textbox", "Folder").fill(str(tmp_path))
    user.press("Add this folder")
    expect(user.page.get_by_role("alert")).to_contain_text("This folder cannot be analysed yet")


def test_the_label_is_corrected_and_names_stay_text(user, tmp_path):
    folder = write_table_cohort(tmp_path / MARKUP, arm=[MARKUP] * 8 + ["placebo"] * 12)
    for path in folder.iterdir():
        path.write_text(path.read_text().replace("P00", MARKUP))
    user.add_folder(folder)
    expect(user.role("heading", MARKUP)).to_be_visible()
    user.role("combobox", "Column that holds the groups").select_option("arm")
    user.role("combobox", f"Role of {MARKUP}").select_option("case")
    user.press("Confirm groups")
    expect(user.page.get_by_role("alert")).to_contain_text("both a case and a control")
    user.role("combobox", "Role of placebo").select_option("control")
    user.press("Run analysis")  # it would compare other groups than those shown
    expect(user.page.locator(".toast")).to_contain_text("Confirm groups first")
    user.press("Confirm groups")
    expect(user.role("region", "Groups")).to_contain_text("Confirmed")
    design = ask(user.ui.client, "GET", f"/api/session/{user.page.url.split('/')[-2]}/scan")["design"]
    assert (design["label"], design["case"], design["control"]) == ("arm", [MARKUP], ["placebo"])

    user.role("searchbox", "Search Samples").fill("onerror")
    expect(user.column("Samples", 2)).to_have_text([MARKUP] * 8)
    user.press(MARKUP)
    expect(user.role("dialog", f"Sample {MARKUP}")).to_contain_text("Sample sheet")
    expect(user.page.locator("main img, dialog img")).to_have_count(0)


def test_the_trash_restores_and_deletes_no_input(user, tmp_path):
    folder = write_table_cohort(tmp_path / "discarded")
    session = new_session(user.ui.client, folder)
    listed = user.role("navigation", "Studies").get_by_text("discarded")
    for buttons in (["Restore discarded"], ["Delete discarded", "Delete for good"]):
        user.open(f"{session}/data")
        expect(listed).to_be_visible()
        user.press("Move to the trash")
        expect(listed).to_have_count(0)
        user.press("Trash")
        for name in buttons:
            user.press(name)
        expect(user.page.get_by_role("main")).not_to_contain_text("discarded")
    assert user.ui.client.get(session).status_code == 404
    assert sorted(path.name for path in folder.iterdir()) == ["proteins.tsv", "samples.csv"]


def test_every_screen_fits_a_narrow_window_and_names_its_controls(user, demo):
    figures = ("figures", "figures?figure=copy_number_genome")
    tabs = ("data", "report", "patients", "signature", *figures, "tables", "agenda", "downloads", "chat")
    user.page.set_viewport_size({"width": 420, "height": 800})
    user.page.emulate_media(color_scheme="dark")
    for address in (*(f"{demo[0]}/{tab}" for tab in tabs), "activity", "skills", "models", "trash", ""):
        shown = user.page.locator("main > *").first.element_handle()
        user.open(address)
        shown.wait_for_element_state("hidden")
        expect(user.page.locator("[aria-busy]")).to_have_count(0)
        assert user.page.locator("html, .scroller").evaluate_all("all => all.every(e => e.scrollWidth <= 420)"), address
        unnamed = re.findall(r"- (?:button|link|\w*box)(?::.*)?$", user.page.locator("body").aria_snapshot(), re.M)
        assert unnamed == [], address


def test_two_studies_of_one_folder_keep_their_own_groups_and_reports(user, tmp_path):
    def study_id():
        expect(user.role("region", "Plan")).to_be_visible()
        return user.page.url.split("/")[-2]

    def choose_groups(column, case, control):
        user.role("combobox", "Column that holds the groups").select_option(column)
        user.role("combobox", f"Role of {case}").select_option("case")
        user.role("combobox", f"Role of {control}").select_option("control")
        user.press("Confirm groups")
        expect(user.role("region", "Groups")).to_contain_text("Confirmed")

    folder = write_table_cohort(tmp_path / "twice", shift=0, site=["north"] * 10 + ["south"] * 10)
    studies = {}
    for groups in (("group", "cancer", "healthy"), ("site", "north", "south")):
        user.open("")
        user.add_folder(folder)
        studies[groups[0]] = study_id()
        choose_groups(*groups)
        user.press("Run analysis")
        user.job_ends("Analysis finished")
    expect(user.role("heading", "twice (study-2)")).to_be_visible()
    first = ask(user.ui.client, "GET", f"/api/session/{studies['group']}/sources")[0]["out"]

    user.open("")
    user.open(f"{new_session(user.ui.client, folder, out=first)}/data")
    expect(user.role("region", "Plan")).to_contain_text("Results are up to date")
    choose_groups("site", "south", "north")
    expect(user.page.get_by_text("analysis study-3")).to_be_visible()
    expect(user.role("region", "Plan")).to_contain_text("Not run yet")

    for column, study in studies.items():
        user.open(f"study/{study}/data")
        expect(user.role("combobox", "Column that holds the groups")).to_have_value(column)
        expect(user.role("region", "Plan")).to_contain_text("Results are up to date")
        assert ask(user.ui.client, "GET", f"/api/session/{study}/results")["summary"]["label"]["column"] == column
