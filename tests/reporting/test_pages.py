"""The pages, in a real browser."""

import os
import shutil
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from pcbench import Run, cli
from pcbench.reporting.report import write_report
from pcbench.runs.examples import Examples, unpack
from tests.helpers import ODD_NAMES, TINY, save_arrays

PAINTED = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def opened(browser, path, width=1280):
    """A page that must log no error, ask for nothing and fit its window."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # draws what is still out of sight
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def test_the_cell_picker_shows_that_cells_matrix(browser, trained):
    run = Run(trained)
    with opened(browser, trained / "report.html") as page:
        expect(page.locator(".tile").first).to_contain_text(
            f"{100 * run.metrics['test/accuracy']:.1f}"
        )
        expect(page.locator(".chart.js-plotly-plot")).to_have_count(4)
        rotation = run.sweeps[0]
        for row in (rotation.rows[-1], rotation.rows[0]):
            page.select_option("#cell", f"rotation: rotation={row['rotation']}")
            confusion = rotation.outcomes(row).confusion
            shown = page.evaluate("document.getElementById('matrix').data[0].text")
            assert [[int(text or 0) for text in line] for line in shown] == confusion.tolist()
            counts = page.locator("#pairs td:nth-child(3)").all_inner_texts()
            assert sum(map(int, counts)) == confusion.sum() - confusion.trace()


def test_the_matrix_keeps_its_height_when_the_window_is_resized(browser, trained):
    with opened(browser, trained / "report.html") as page:
        page.set_viewport_size({"width": 500, "height": 900})
        drawn = "document.querySelector('#matrix svg').getBoundingClientRect()"
        page.wait_for_function(f"() => {drawn}.width < 500")
        assert page.locator("#matrix").bounding_box()["height"] == 420


def test_clouds_are_drawn_and_can_be_turned(browser, trained):
    with opened(browser, trained / "report.html") as page:
        assert page.evaluate(f"[...document.querySelectorAll('.cloud canvas')].every({PAINTED})")
        page.locator(".cloud").first.click()
        expect(page.locator("#scene canvas").first).to_be_visible()
        eye = "JSON.stringify(document.getElementById('scene').layout.scene.camera.eye)"
        before = page.evaluate(eye)
        page.mouse.move(640, 450)
        page.mouse.down()
        page.mouse.move(760, 480, steps=4)
        page.mouse.up()
        page.wait_for_function(f"before => {eye} !== before", arg=before)


def test_segmentation_on_a_narrow_window(browser, trained_parts):
    with opened(browser, trained_parts / "report.html", width=380) as page:
        titles = page.locator("#samples h3").all_inner_texts()
        assert [title.split()[0] for title in titles] == ["Best", "Median", "Worst"]
        expect(page.locator("#samples [data-paint=errors]")).to_have_count(9)
        expect(page.locator("header")).to_contain_text("limited to the parts")
        page.locator("#sweeps .nsewdrag").click(position={"x": 10, "y": 10})
        expect(page.locator("#cell")).to_have_value("rotation_points: rotation=0, points=16")


def test_names_stay_text(browser, oddly_named, trained, tmp_path):
    with opened(browser, oddly_named / "report.html") as page:
        assert page.locator("#matrix .ytick").all_text_contents() == ODD_NAMES
        names = page.locator(".classes tbody th").all_inner_texts()
        assert [text.splitlines()[0].strip() for text in names] == ODD_NAMES
        expect(page.locator(".lead")).to_contain_text("</script><b>x</b>")
    assert cli.run(["compare", f"runs=[{oddly_named},{trained}]", "output=out"]) == 0
    with opened(browser, tmp_path / "out/comparison.html", width=380) as page:
        assert "</script><b>x</b>" in page.locator("#leaderboard td").all_inner_texts()
        assert "</script><b>x</b>" in page.locator(".legendtext").all_text_contents()


def test_pictures_show_what_their_column_says(trained):
    examples, kinds = Examples.load(trained), set()
    for label, pictures in enumerate(examples.by_class):
        for picture in pictures:
            cloud = examples.clouds[picture.example]
            found = [*unpack(cloud.truth, "<i2"), *unpack(cloud.prediction, "<i2")]
            assert (
                found
                == {
                    "train": [label],
                    "true_positive": [label, label],
                    "false_positive": [picture.other, label],
                    "false_negative": [label, picture.other],
                }[picture.kind]
            )
            kinds.add(picture.kind)
    assert len(kinds) == 4


def test_the_report_is_rebuilt_from_the_folder_alone(trained, tmp_path):
    ignored = shutil.ignore_patterns("checkpoints", "wandb", "figures", "report.html")
    copy = shutil.copytree(trained, tmp_path / "copy", ignore=ignored)
    assert write_report(Run(copy)).read_bytes() == (trained / "report.html").read_bytes()


def test_many_classes_and_large_clouds_stay_under_10_mb(train, tmp_path):
    root = save_arrays(tmp_path / "data", [*range(60)] * 4, [*range(60)] * 6, points=2048)
    more = ["data.num_points=2048", "trainer.max_epochs=1", "trainer.limit_train_batches=2"]
    run = train("data=arrays", f"data.root={root}", *more, base=TINY)
    assert (run / "report.html").stat().st_size < 10e6


def test_scenes_are_drawn(browser, trained_rooms):
    with opened(browser, trained_rooms / "report.html") as page:
        expect(page.locator("header")).to_contain_text("2 test scenes")
        assert page.locator("#samples canvas").first.evaluate(PAINTED)


def test_images_have_thumbnails(browser, train, tmp_path):
    for number in range(8):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.effect_noise((200, 100), 10 + number).save(folder / f"{number}.png")
    run = train(base=["data=folder", "data.root=photos", "model=tiny_knn", "logger=none"])
    with opened(browser, run / "report.html") as page:
        assert page.locator("#classes img").first.evaluate("image => image.naturalWidth") == 96
