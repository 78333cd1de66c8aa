"""The page in headless Chromium, with drawn leaves."""

import csv
import io
import re
import shutil
import signal
import socket
from itertools import product
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from fewleaf.data.drawn import draw_collection
from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.diagnosis.trust import assess
from fewleaf.web.intake import Upload
from fewleaf.web.workspace import Workspace
from tests.support import TINY_VIT, make_photos
from tests.web.serving import PATH, saved_counts, serve_command, serve_here

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH"), pytest.mark.usefixtures("fp32")]
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
TAUGHT = {"healthy": 4, "rust": 4, "blight": 4}
ODD_NAME = "=<b>rust</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a tab, and afterwards checks that no script failed and that nothing went elsewhere."""
    contexts, faults = [], []

    def open_tab(address, device=DESKTOP):
        contexts.append(browser.new_context(**device))
        page, origin = contexts[-1].new_page(), address.split("#")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(address)
        expect(page.locator("main:visible")).to_have_count(1)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, target):
    """Three classes, and a list of six leaves, a wide one, a grey picture and a file that is no photo."""
    folder = tmp_path_factory.mktemp("page")
    Image.open(target / "rust/007.jpg").resize((1200, 600)).save(folder / "wide.jpg")
    Image.new("RGB", (80, 80), "grey").save(folder / "grey.jpg")
    (folder / "bad.jpg").write_text("text")
    uploads, exif = [], Image.Exif()
    for label, number in product(TAUGHT, range(6)):
        exif.get_ifd(0x8769)[0x9003] = f"2026:06:1{number} 09:00:00"  # or leaves so alike would be one sitting's
        name = f"{label}/00{number}.jpg"
        Image.open(target / name).save(file := io.BytesIO(), "JPEG", quality=90, exif=exif)
        uploads.append(Upload(name, file.getvalue(), label if number < TAUGHT[label] else ""))
    uploads += [Upload(name, (folder / name).read_bytes()) for name in ("wide.jpg", "grey.jpg", "bad.jpg")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWLEAF_PRECISION", "fp32")
        with Workspace(folder / PATH, "builtin-small") as workspace:
            workspace.receive(uploads)
    return folder


@pytest.fixture
def address(prepared):
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    with serve_here() as address:
        yield address


@pytest.fixture
def empty_address():
    with serve_here(TINY_VIT) as address:
        yield address


def button(root, name):
    return root.get_by_role("button", name=name, exact=True)


def go(page, screen):
    page.get_by_role("navigation").get_by_role("link", name=screen).click()
    expect(page.locator(f"#{screen.lower()}-screen")).to_be_visible()


def tile(page, name):
    return page.locator(f".tile .open[aria-label^='{name},']:visible")


def listed_names(page):
    return page.locator("#results .open").evaluate_all("tiles => tiles.map((tile) => tile.ariaLabel.split(',')[0])")


def pick(page, name, paths):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files(paths)


def drop(page, *paths):
    """As the system drags files in, so that a folder arrives as a folder."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(Path(path).absolute()) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 700, "data": data})


def download_csv(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    return {row["path"]: row for row in csv.DictReader(io.StringIO(download.value.path().read_text()))}


def expect_classes(page, counts):
    expect(page.locator(".class h3")).to_have_text(list(counts))
    texts = [re.compile(rf"^{count} photo" if count else "^Give") for count in counts.values()]
    expect(page.locator(".class header p")).to_have_text(texts)
    assert saved_counts() == {name: count for name, count in counts.items() if count}


def edit_class(page, name):
    go(page, "Teach")
    button(page, f"Edit {name}").click()
    return page.locator("#edit-class")


def test_a_restart_loses_nothing_and_the_same_command_works_twice(visit, target):
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = ["--model", TINY_VIT, "--port", free.getsockname()[1]]
    Path("bad.jpg").write_text("text")
    with serve_command(*options, stop=signal.SIGKILL) as address:
        page = visit(address)
        expect(page.locator("#intro")).to_contain_text(re.compile("A class is one answer.*healthy.*rust", re.DOTALL))
        for name, folder in (("healthy", "healthy"), (ODD_NAME, "rust")):
            page.get_by_label("New class").fill(name)
            page.keyboard.press("Enter")
            pick(page, f"Add photos of {name}", ["bad.jpg", *sorted((target / folder).iterdir())[:3]])
        expect_classes(page, {"healthy": 3, ODD_NAME: 3})
        expect(page.locator("#problems")).to_contain_text("bad.jpg: not a JPEG")
        go(page, "Review")
        pick(page, "Choose photos", ["bad.jpg", target / "rust/001.jpg", target / "rust/006.jpg"])
        expect(page.locator("#results .tile")).to_have_count(3)
        before = download_csv(page)
    assert (before["001.jpg"]["label"], before["001.jpg"]["corrected"]) == (f"'{ODD_NAME}", "yes")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    with serve_command(*options):
        expect(page.locator("#trouble")).to_be_hidden()
        assert download_csv(page) == before
        page.reload()
        expect(tile(page, "006.jpg").locator("img")).to_have_js_property("naturalWidth", 256)
        go(page, "Teach")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the classifier").click()
        assert download.value.path().read_bytes() == PATH.read_bytes()


def test_the_card_counts_and_csv_follow_the_classifier(visit, address):
    page, name = visit(address), "rust/004.jpg"

    def expect_answer(label, count, corrected):
        go(page, "Review")
        expect(tile(page, name)).to_have_accessible_name(
            re.compile(rf", {label}, " + (r"taught" if corrected else r"\d"))
        )
        expect(page.locator(f".filter[title='{label}'] .count")).to_have_text(str(count))
        rows = download_csv(page)
        assert (rows[name]["label"], rows[name]["corrected"]) == (label, corrected)
        assert sum(row["label"] == label for row in rows.values()) == count

    original = download_csv(page)
    tile(page, name).press("l")
    page.keyboard.type("scba\n")
    expect_answer("scba", 1, "yes")
    edit_class(page, "scba").get_by_label("Name").fill("Scab")
    page.keyboard.press("Enter")
    expect_answer("Scab", 1, "yes")
    go(page, "Teach")
    tile(page, name).press("l")
    page.keyboard.type("mildew\n")
    expect_answer("mildew", 1, "yes")
    expect(page.locator(".filter[title=Scab] .count")).to_have_text("0")
    go(page, "Teach")
    tile(page, name).press("Delete")
    expect_answer("rust", sum(row["label"] == "rust" for row in original.values()), "")
    assert download_csv(page) == original


def test_it_tells_the_accuracy_the_suspects_and_what_to_add(visit, address):
    page = visit(address)
    tile(page, "rust/004.jpg").press("1")
    go(page, "Teach")
    suspect = page.locator("#suspects button", has_text="rust/004.jpg")
    expect(suspect).to_contain_text("taught as healthy, looks like rust")
    trust = assess(TaughtClassifier.load(PATH))
    expect(page.locator("#advice li")).to_have_text(trust.advice)
    assert abs(int(page.locator("#expected").inner_text()[:-1]) - 100 * trust.expected_accuracy) <= 0.5
    expect(page.locator(".class header p").first).to_have_text("5 photos · 80% right when left out")
    suspect.click()
    button(page.locator("#viewer"), "rust").click()
    expect(suspect).to_have_count(0)
    page.keyboard.press("Escape")
    tile(page, "rust/004.jpg").press("l")
    page.keyboard.type("scab\n")
    expect(page.locator("#expected")).to_have_text("Can't tell yet")


def test_rename_move_merge_and_delete_can_each_be_undone(visit, address):
    page, before = visit(address), PATH.read_bytes()
    edit_class(page, "rust").get_by_label("Name").fill("Rust")
    page.keyboard.press("Enter")
    expect_classes(page, renamed := {"healthy": 4, "Rust": 4, "blight": 4})
    page.get_by_label("Select blight/000.jpg").check()
    page.get_by_label("Select blight/001.jpg").check()
    button(page.locator("#selection"), "healthy").click()
    expect_classes(page, moved := {"healthy": 6, "Rust": 4, "blight": 2})
    dialog = edit_class(page, "blight")
    dialog.get_by_label("Merge into").select_option("Rust")
    button(dialog, "Merge").click()
    expect_classes(page, merged := {"healthy": 6, "Rust": 6})
    button(edit_class(page, "healthy"), "Delete the class").click()
    button(page, "Delete").press("Enter")
    expect_classes(page, {"Rust": 6})

    button(page.locator("#toast"), "Undo").click()
    expect_classes(page, merged)
    button(page.locator("#toast"), "Redo").press("Enter")
    expect_classes(page, {"Rust": 6})
    for counts in (merged, moved, renamed, TAUGHT):
        page.keyboard.press("Control+z")
        expect_classes(page, counts)
    assert PATH.read_bytes() == before


def test_on_a_phone_a_tap_opens_and_a_double_tap_removes_one(visit, address):
    page = visit(f"{address}#teach", PHONE)
    tile(page, "healthy/000.jpg").tap()
    expect(page.locator("#viewer-name")).to_have_text("healthy/000.jpg")
    assert saved_counts() == TAUGHT
    remove = button(page, "Remove from the class")
    remove.scroll_into_view_if_needed()
    box = remove.bounding_box()
    for _ in range(2):
        page.touchscreen.tap(box["x"] + 20, box["y"] + 20)
    expect_classes(page, TAUGHT | {"healthy": 3})
    page.keyboard.press("Escape")
    button(page.locator("#top"), "Undo").tap()
    expect_classes(page, TAUGHT)
    for screen in ("Teach", "Review"):
        go(page, screen)
        page.locator(".tile input:visible").first.tap()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_double_click_removes_or_labels_one(visit, address):
    page = visit(address)
    tile(page, "rust/004.jpg").click()
    button(page.locator("#viewer"), "rust").dblclick()
    expect(page.locator("#toast")).to_contain_text("Taught rust/004.jpg")
    button(page, "Remove from the list").dblclick()
    expect(page.locator("#toast")).to_contain_text("Removed rust/005.jpg")
    assert (len(download_csv(page)), saved_counts()) == (8, TAUGHT | {"rust": 5})


def test_a_photo_opens_whole_and_zooms_and_its_heat_map_is_a_switch(visit, address):
    page, asked = visit(address), []
    page.on("request", lambda request: asked.append(request.url))
    tile(page, "wide.jpg").click()
    picture, heat = page.get_by_alt_text("The whole photo"), page.get_by_alt_text("Heat map")
    expect(picture).to_have_js_property("naturalWidth", 1200)
    expect(picture).to_have_js_property("naturalHeight", 600)
    expect(picture).to_have_css("object-fit", "contain")
    expect(page.locator("#nearest figure")).to_have_count(3)
    fitted = picture.bounding_box()
    page.locator("#stage").dblclick()
    zoomed = picture.bounding_box()
    assert zoomed["width"] == pytest.approx(3 * fitted["width"], abs=1)
    page.mouse.down()
    page.mouse.move(fitted["x"] + fitted["width"] / 2 + 100, fitted["y"] + fitted["height"] / 2)
    page.mouse.up()
    assert picture.bounding_box()["x"] == pytest.approx(zoomed["x"] + 100, abs=2)

    assert not any("/heat?" in url for url in asked)
    page.get_by_role("switch", name="Heat map").check()
    expect(heat).to_be_visible()
    expect(page.locator("#heat-key")).to_contain_text("Evidence for rust")
    assert heat.evaluate("heat => heat.naturalWidth / heat.naturalHeight") == 2
    assert heat.bounding_box() == picture.bounding_box()
    page.keyboard.press("h")
    expect(heat).to_be_hidden()
    expect(page.locator("#heat-key")).to_be_hidden()


def test_a_dropped_folder_gives_its_photos_and_its_subfolders_can_be_classes(visit, empty_address):
    make_photos(Path("support"), "rust/1.jpg", "rust/monday/2.jpg", "scab/3.jpg", "scab/._3.jpg")
    make_photos(Path("card"), *(f"plot 1/{n}.jpg" for n in range(101)), "plot 2/0.jpg")  # entries come 100 at a time
    Path("support/notes.txt").write_text("text")
    page = visit(empty_address)
    drop(page, "support")
    expect(page.locator("#question")).to_contain_text("1 .txt")
    page.get_by_role("button", name="Teach 2 classes rust (2), scab (1)").click()
    expect_classes(page, {"rust": 2, "scab": 1})
    go(page, "Review")
    drop(page, "card")
    expect(page.locator("#results .tile")).to_have_count(102)
    page.get_by_label("Find by name or folder").fill("plot 2")
    assert listed_names(page) == ["card/plot 2/0.jpg"]


def test_a_batch_drops_nothing_unsaid_and_cards_stay_put(visit, empty_address):
    card = make_photos(Path(), *(f"{n:02}.jpg" for n in range(40)))
    page, held = visit(f"{empty_address}#review"), []

    def hold_all_but_the_first(route):
        held.append(route)
        if len(held) == 1:
            route.continue_()

    page.route("**/photos", hold_all_but_the_first)
    pick(page, "Choose photos", card)
    expect(page.locator("#sending")).to_contain_text("Added 16 of 40 photos")
    expect(page.locator("#results .tile")).to_have_count(16)
    page.get_by_label("Order").select_option("Least sure first")
    boxes = "tiles => tiles.slice(0, 16).map((t) => [t.dataset.key, t.offsetLeft, t.offsetTop])"
    places = page.locator("#results .tile").evaluate_all(boxes)
    for name, label in (("00.jpg", "rust"), ("01.jpg", "scab")):
        tile(page, name).press("l")
        page.keyboard.type(f"{label}\n")
        expect(tile(page, name)).to_contain_text(label)
    held[1].continue_()
    expect(page.locator("#results .tile")).to_have_count(32)
    expect(button(page, "Sort again")).to_be_visible()
    assert page.locator("#results .tile").evaluate_all(boxes) == places

    warnings = []
    page.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    page.reload()
    assert warnings == ["beforeunload"]
    expect(page.locator("#awaited")).to_contain_text("8 photos did not arrive: 32.jpg, 33.jpg, 34.jpg and 5 more")
    held[2].abort()
    page.unroute("**/photos")
    pick(page, "Add photos", card)
    expect(page.locator("#toast")).to_contain_text("Skipped 32 photos")
    expect(page.locator("#awaited")).to_be_hidden()
    assert sorted(download_csv(page)) == [path.name for path in card]


def test_quick_corrections_among_many_results_fetch_no_picture_again(visit):
    """benchmarks/corrections.py times them."""
    with Workspace(PATH, TINY_VIT) as workspace:
        contents = [path.read_bytes() for path in make_photos(Path(), *(f"{n}.jpg" for n in range(8)))]
        workspace.receive([Upload(f"{n}.jpg", contents[n], label) for n, label in enumerate("aabb")])
        workspace.receive([Upload(f"{n}.jpg", contents[4 + n % 4]) for n in range(130)])
    with serve_here() as address:
        page, asked = visit(address), []
        for at in range(4):
            expect(page.locator("#results img").nth(at)).to_have_js_property("naturalWidth", 48)
        page.on("request", lambda request: asked.append(request.url.removeprefix(address).split("?")[0]))
        tile(page, "0.jpg").focus()
        page.keyboard.type("212")
        expect(page.locator("#results .answer").nth(2)).to_have_text("btaught")
        assert (saved_counts(), set(asked)) == ({"a": 3, "b": 4}, {"lessons", "state"})
        expect(page.locator("#results .tile")).to_have_count(120)
        page.keyboard.press("End")
        expect(tile(page, "129.jpg")).to_be_focused()


def test_results_are_filtered_sorted_labelled_and_removed_by_keyboard(visit, address):
    page = visit(address)
    rows = download_csv(page)
    page.get_by_label("Order").select_option("Least sure first")
    sure = [name for name, row in rows.items() if row["label"] not in ("", "unknown")]
    names = listed_names(page)
    assert names[-1 - len(sure) :] == [*sorted(sure, key=lambda name: rows[name]["confidence"]), "bad.jpg"]
    expect(tile(page, "grey.jpg").locator(".answer")).to_have_text("unknown")
    doubtful, certain = (tile(page, name) for name in ("grey.jpg", names[-2]))
    expect(doubtful).not_to_have_css("background-color", certain.evaluate("t => getComputedStyle(t).backgroundColor"))

    page.get_by_label("Order").select_option("As added")
    page.get_by_role("radio", name="blight").press("Space")
    assert listed_names(page) == [name for name, row in rows.items() if row["label"] == "blight"] != []
    page.get_by_role("radio", name="All").press("Space")
    button(page, "Clear").focus()
    for key in ("Tab", "y", "ArrowRight", "2", "Delete"):
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text("Removed rust/005.jpg")
    expect(tile(page, "blight/004.jpg")).to_be_focused()
    for key in ("Space", "ArrowRight", "Shift+Space", "3"):
        page.keyboard.press(key)
    expect_classes(page, {"healthy": 5, "rust": 5, "blight": 6})
    for _ in range(2):
        page.keyboard.press("Control+z")
    expect(page.locator("#results .tile")).to_have_count(9)
    assert listed_names(page) == list(rows)


def test_it_starts_from_unlabelled_photos_and_suggests_which_to_label(visit, empty_address, target):
    page = visit(empty_address)
    page.get_by_role("link", name="Start from unlabelled photos").click()
    pick(page, "Choose a folder", target)
    page.get_by_role("button", name="Add them all to the review list").click()
    expect(page.locator("#results .answer")).to_have_text(["no label"] * 24)
    button(page, "Suggest photos to label").click()
    expect(page.locator("#hint")).to_contain_text("Labels for these")
    suggested = listed_names(page)
    assert 2 <= len(suggested) <= 12
    tile(page, suggested[0]).press("Enter")
    for label, following in (("rust", suggested[1]), ("scab", suggested[2])):
        page.keyboard.type(f"l{label}\n")
        expect(page.locator("#viewer-name")).to_have_text(following)
    expect(page.locator("#verdict h3")).not_to_contain_text("no label")
    page.keyboard.press("Escape")
    button(page, "Suggest more").click()
    expect(page.locator("#hint")).to_contain_text("Labels for these")
    assert listed_names(page) and not set(listed_names(page)) & set(suggested[:2])


def test_a_link_changes_the_screen_within_its_click_and_back_returns(visit, empty_address):
    page = visit(empty_address)
    link = page.get_by_role("link", name="Start from unlabelled photos")
    assert link.evaluate("link => (link.click(), document.querySelector('main:not([hidden])').id)") == "review-screen"
    page.go_back()
    expect(page.locator("main:visible")).to_have_id("teach-screen")
    page.go_forward()
    expect(page.locator("main:visible")).to_have_id("review-screen")


def test_a_second_tab_and_fit_stay_in_step(visit, address, cli):
    first, second = visit(address), visit(address)
    tile(first, "rust/004.jpg").press("2")
    expect(tile(second, "rust/004.jpg")).to_contain_text("taught")
    cli("fit", "--data", draw_collection(Path("more"), ["oval"], ["mildew"], 2), "--add", PATH)
    tile(second, "blight/004.jpg").press("3")
    for page in (first, second):
        expect_classes(page, {"healthy": 4, "rust": 5, "blight": 5, "mildew": 2})
