"""The page and its charts, as a browser shows them."""

import shutil
import subprocess
import unicodedata
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

from attribution_dag.report import charts, write_outputs
from tests.conftest import require
from tests.report import made_up

WIDENING = ["funnel_no_het", "latent_class", "position", "time_decay", "shapley", "dda"]
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
NODES = """[...document.querySelectorAll('main *')].flatMap(element => [...element.childNodes])
    .filter(node => node.nodeType == Node.TEXT_NODE && node.data.trim())"""
# Only the switches of long tables are left out on paper, where all their rows show.
TEXTS = f"{NODES}.filter(node => !node.parentNode.closest('.fold > details')).map(n => n.data)"
CUT_OFF = f"""{NODES}.filter(node => {{
    const range = document.createRange();
    const cell = node.parentNode.closest('td, dd, .scroll, section');
    range.selectNode(node);
    const text = range.getBoundingClientRect();
    const outside = box => text.left < box.left - 1 || text.right > box.right + 1;
    const boxes = [cell, cell.closest('.scroll') ?? cell, document.documentElement];
    return text.width && boxes.some(box => outside(box.getBoundingClientRect()));
}}).map(node => node.data)"""


def open_report(page, results, folder):
    write_outputs(results, folder)
    page.goto((folder / "report.html").as_uri())


@pytest.mark.parametrize("width", [1440, 360])
@pytest.mark.parametrize("run", ["three", "thirty", "path_table"])
def test_the_page_is_offline_quiet_and_fits_the_screen(page, request, tmp_path, run, width):
    requests, complaints = [], []
    page.on("request", lambda sent: requests.append(sent.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.set_viewport_size({"width": width, "height": 800})

    open_report(page, request.getfixturevalue(run), tmp_path)
    page.evaluate(UNFOLD)

    assert requests == [page.url] and complaints == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".channels tbody tr").first.bounding_box()["y"] < 700
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert links and all(page.locator(link).count() == 1 for link in set(links))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A report with long names, long figures, every method, and rows that are folded."""
    results = made_up.results(
        made_up.TWINS, lift_tests=made_up.lift_tests((made_up.TWINS[0], 9, 2, 7))
    )
    linear = results.credit.query("method == 'linear'")
    large = linear["credit"] + [123_456, -123_456, 0, 0]
    others = [linear.assign(method=name, credit=large) for name in WIDENING]
    tail = [linear[:1].assign(channel=f"partner {number}", credit=0.0) for number in range(14)]
    credit = pd.concat([results.credit, *others, *tail], ignore_index=True)
    folder = tmp_path_factory.mktemp("crowded")
    write_outputs(replace(results, credit=credit, previous=results.credit), folder)
    return (folder / "report.html").as_uri()


@pytest.mark.parametrize("engine", ["page", "firefox"])
def test_no_screen_cuts_off_any_text(request, crowded, engine):
    tab = request.getfixturevalue(engine)
    tab.goto(crowded)
    tab.evaluate(UNFOLD)
    for width in (320, 768, 1440):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(CUT_OFF) == [], width
        assert tab.evaluate("document.querySelector('.channels .tick').checkVisibility()")


@pytest.mark.parametrize("engine", ["page", "firefox"])
def test_a_print_has_every_word_and_figure_though_nothing_was_unfolded(request, crowded, engine):
    reader = require(shutil.which("pdftotext"), "pdftotext")
    tab = request.getfixturevalue(engine)
    tab.goto(crowded)

    run = subprocess.run(
        [reader, "-raw", "-", "-"], input=tab.pdf(), capture_output=True, check=True
    )

    printed = "".join(unicodedata.normalize("NFKC", run.stdout.decode()).lower().split())
    shown = Counter(word for text in tab.evaluate(TEXTS) for word in text.lower().split())
    assert len(shown) > 400
    assert {word for word, times in shown.items() if printed.count(word) < times} == set()


def test_names_stay_text_and_long_tables_unfold(page, thirty, tmp_path):
    open_report(page, thirty, tmp_path)
    names = page.locator(".channels tbody th bdi:visible")
    assert names.count() == 12

    page.locator("#answer summary").click()

    assert sorted(names.all_inner_texts()) == sorted(made_up.THIRTY)
    assert "x" not in page.locator("b").all_text_contents()
    assert "<b>x</b>" in page.locator(".curves figcaption").all_inner_texts()


def test_a_marker_is_drawn_where_the_axis_says(page, three, tmp_path):
    open_report(page, three, tmp_path)

    def middle(element):
        box = element.first.bounding_box()
        return box["x"] + box["width"] / 2

    zero, hundred = (middle(page.locator(f".channels .tick:text-is('{n}')")) for n in (0, 100))
    drawn = 100 * (middle(page.locator(".channels .estimate")) - zero) / (hundred - zero)
    assert drawn == pytest.approx(three.headline.loc["search", "incremental"], abs=1.5)


def test_charts_are_documents_in_which_names_stay_text():
    names = [*made_up.TWINS[:2], "<b>$a_b$</b>", "=1+1", 'a "&" b', "検索", "bell\x07"]
    drawn = charts(made_up.results(names))

    assert set(drawn) == {"channels", "funnel", "stages_over_time", "response_curves", "held_out"}
    labels = {
        name: {
            "".join(node.itertext()) for node in ElementTree.fromstring(svg).findall(".//{*}text")
        }
        for name, svg in drawn.items()
    }
    assert labels["channels"] & labels["response_curves"] >= set(names[:-1])
