"""The HTML report, used in headless Chromium, against what the other commands say."""

import re
import stat
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

import machine
from browser import chromium
from driver import Sonde

MARKUP = "</script><img src=x onerror=alert(1)><!--"
ODD_FUNCTION = "</script><img onerror=alert(3)>"
SECRET = "1secret-argument"
SOURCES = ["--source-dir", machine.WORKLOADS]
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
TALL = (800, 6000)  # so that every row of a table exists


@pytest.fixture(scope="module")
def shop(tmp_path_factory, workload):
    sonde = Sonde(tmp_path_factory.mktemp("shop"))
    return sonde.record("-e", "page-faults", "--", workload("page/shop.c"), SECRET)


@pytest.fixture(scope="module")
def dearer(shop, workload):
    return shop.sonde.record("--", workload("page/shop.c"), 2)


def export(result, *options):
    path = result.sonde.directory / "page.html"
    result.sonde("export", result.path, "--format", "html", "-o", path, *options)
    return path


@pytest.fixture(scope="module")
def running_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    running_browser.complaints()
    yield running_browser
    assert running_browser.complaints() == []


def shown(text):
    """What a figure on the page stands for, to the digits that it has."""
    number, _, unit = text.replace(",", "").replace("–", "0").replace("−", "-").partition(" ")
    scale = UNITS.get(unit, 1)
    last_digit = scale * 10 ** -len(number.partition(".")[2]) if unit else 0
    return pytest.approx(float(number) * scale, abs=last_digit * 0.501 + 1e-6)


def table(browser):
    """The rows in sight, as (function, total, self)."""
    rows = browser.cells(".table .list .row", ".weight > :first-child, .name")
    return [(name, shown(total), shown(own)) for total, own, name in rows]


def assert_hotspots_agree(browser, result, *filters):
    rows = result.rows("hotspots", *filters)
    weights = [
        (row["function"], row.get("total_s", row.get("total")), row.get("self_s", row.get("self")))
        for row in rows
    ]
    on_page = table(browser)
    assert on_page and len(on_page) == sum(total > 0 for _, total, _ in weights)
    assert [row for row in weights if row[1] > 0 and row not in on_page] == []


@pytest.mark.parametrize("metric", ["cpu", "wait", "wall"])
def test_a_dragged_range_has_the_figures_of_report(browser, shop, metric):
    browser.open(export(shop), "view=bottom-up", TALL)
    browser.click(f"#metrics [value={metric}]")
    assert_hotspots_agree(browser, shop, "--metric", metric)

    browser.drag("#plot", 0.83, 0.37)
    duration = shop.summary()["duration_s"]
    begin, end = map(float, browser.state["time"].split("-"))
    assert (begin / duration, end / duration) == pytest.approx((0.37, 0.83), abs=0.01)
    assert_hotspots_agree(browser, shop, "--metric", metric, "--time", browser.state["time"])

    browser.click("button.label", MARKUP)
    filters = ["--metric", metric, "--time", browser.state["time"], "--thread", MARKUP]
    assert_hotspots_agree(browser, shop, *filters)


@pytest.mark.parametrize(
    "filters",
    [
        ["--metric", "page-faults"],
        ["--time", "0.1234-0.4567", "--metric", "wall"],
        ["--task", "order", "--slowest", "20%", "--metric", "wall"],
        ["--focus", "search", "--own-code"],
        ["--thread", MARKUP, "--module", "shop"],
    ],
    ids=lambda filters: filters[0],
)
def test_the_commands_filters_apply(browser, shop, filters):
    browser.open(export(shop, *filters), "view=bottom-up", TALL)
    assert_hotspots_agree(browser, shop, *filters)
    assert filters[0] == "--metric" or " ".join(filters[:2]) in browser.text("#subtitle")


def test_merged_results_add_up(browser, shop, dearer):
    browser.open(export(shop, dearer.path), "view=bottom-up&time=0.25-", TALL)
    assert_hotspots_agree(browser, shop, dearer.path, "--time", "0.25-")
    assert len(browser.cells(".track.process")) == 2


def test_a_flood_of_tasks_is_counted_in_a_small_page(browser, sonde, workload):
    result = sonde.record("--", workload("tasks/scenes.c"), "flood", 500_000, 0)
    path = export(result, "--no-source")
    assert path.stat().st_size < 600_000
    (row,) = result.rows("tasks")
    ((task, count, total),) = browser.open(path, "view=summary").cells("#tasks tr")[1:]
    assert (row["task"], row["count"], row["total_s"]) == (task, shown(count), shown(total))


def test_interpreted_frames_have_their_own_colour(browser, sonde):
    program = "def spin():\n  for _ in range(5_000_000): pass\nspin()"
    result = sonde.record("--", "/usr/bin/python3", "-c", program)
    browser.open(export(result), "view=bottom-up&search=spin").type(Keys.DOWN)
    key = browser.find("#legend span", "interpreted").find_element("css selector", ".swatch")
    assert browser.find("#details .swatch").get_attribute("style") == key.get_attribute("style")


def test_a_pools_waits_are_one_row(browser, sonde, workload):
    browser.open(export(sonde.record("--", workload("waits/pool.c"))), "view=summary")
    assert browser.cells("#waits tr")[1][0] == "futex, from await_work"


def test_the_summary_follows_the_range(browser, shop):
    browser.open(export(shop), "view=summary")
    for finding in shop.summary()["findings"]:
        assert finding in browser.text(".warning")
    assert shop.summary()["engine"] in browser.text(".summary")

    browser.drag("#plot", 0.2, 0.9)
    time = ["--time", browser.state["time"]]
    summary, tiles = shop.report("summary", *time), dict(browser.cells(".tile"))
    assert (summary["cpu_s"], summary["wait_s"]) == (
        shown(tiles["CPU time"]),
        shown(tiles["Waiting"]),
    )
    tasks = [[row["task"], row["count"], row["total_s"]] for row in shop.rows("tasks", *time)]
    rows = browser.cells("#tasks tr")[1:]
    assert tasks == [[task, int(count), shown(total)] for task, count, total in rows]
    assert "nanosleep" in browser.text("#waits")
    means = {row["description"]: row["mean"] for row in shop.rows("system", *time)}
    on_page = {row[0]: row[1] for row in browser.cells("#machine tr")}
    assert float(on_page["CPU in user mode"]) == pytest.approx(means["CPU in user mode"], abs=0.6)

    browser.click("#counter-context_switches")
    browser.find(".track.counter", "context switches")


def test_the_flame_graph_zooms_and_back_undoes_it(browser, shop):
    rows = shop.rows("top-down")
    browser.open(export(shop))
    root = browser.text("#details")
    # The heaviest callee is on the left, as it is first in the report.
    browser.point(browser.actions(), ".flame canvas", 0.05, 4 * 20 + 10).perform()
    assert rows[3]["function"] == browser.text("#tooltip .name") == "main"
    browser.actions().click().perform()
    assert rows[3]["total_s"] == shown(browser.text("#details .total b"))

    # It now fills the width, where the other thread's frames were.
    browser.point(browser.actions(), ".flame canvas", 0.9, 4 * 20 + 10).perform()
    assert browser.text("#tooltip .name") == "main"
    browser.driver.refresh()
    assert browser.text("#details .name") == "main"
    browser.driver.back()
    browser.settle()
    assert (browser.state, browser.text("#details")) == ({}, root)


def test_search_gives_the_share_of_stacks_that_match(browser, shop):
    browser.open(export(shop))
    picture = browser.find(".flame canvas").screenshot_as_png
    browser.type("/", "SEARCH")
    (row,) = [row for row in shop.rows() if row["function"] == "search"]
    assert float(browser.text("#matched")[:-1]) == pytest.approx(row["total_percent"], abs=0.051)
    assert browser.find(".flame canvas").screenshot_as_png != picture

    browser.type(Keys.ENTER, "3")
    assert [name for name, *_ in table(browser)][-2:] == ["main", "search"]
    browser.type("4")
    assert table(browser) == [("search", row["total_s"], row["self_s"])]


def test_tables_sort_and_open(browser, shop):
    browser.open(export(shop), "view=top-down", TALL)
    calls = [(row["function"], row["total_s"], row["self_s"]) for row in shop.rows("top-down")]
    assert table(browser)[:9] == calls[:9]

    browser.click("#tabs button", "Bottom-up")
    assert table(browser)[0][0] == "count"
    browser.click(".twisty")
    totals = {row["function"]: row["total_s"] for row in shop.rows()}
    names = [name for name, *_ in table(browser)[:3]]
    assert names == ["count", "price", ODD_FUNCTION]
    assert sum(row[1].expected for row in table(browser)[1:3]) == pytest.approx(
        totals["count"], abs=2e-4
    )
    browser.click(".twisty")

    for order in "function", "-function":
        browser.click(".head .function")
        names = [name for name, *_ in table(browser)]
        assert browser.state["sort"] == order
        assert names == sorted(names, reverse=order[0] == "-")


def test_it_can_be_used_with_the_keyboard_alone(browser, shop):
    browser.open(export(shop))
    browser.type(*[Keys.DOWN] * 4)
    assert browser.text("#details .name") == "main"
    browser.type(Keys.RIGHT)
    assert browser.text("#details .name") != "main"
    browser.type(Keys.LEFT, Keys.ENTER, "m", "m")
    assert browser.state.keys() == {"zoom", "metric"} and browser.state["metric"] == "wall"
    browser.type(Keys.ESCAPE, "m", "m", "t", Keys.RIGHT, Keys.RIGHT, Keys.ENTER)
    assert browser.state["window"] == browser.state["time"] and "zoom" not in browser.state
    browser.type(Keys.ESCAPE, "4", Keys.DOWN, Keys.RIGHT, Keys.DOWN)
    assert browser.text("#details .name") == "price"
    browser.type("s")
    assert browser.text(".menu [aria-pressed=true] .name") == "price"
    browser.type("?")
    assert browser.find("#help").is_displayed()


def test_the_theme_is_the_systems_until_it_is_switched(browser, shop, cleanup):
    def prefer(scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def is_dark():
        colour = browser.find("body").value_of_css_property("background-color")
        return int(re.search(r"\d+", colour)[0]) < 128

    cleanup.callback(prefer, "")
    prefer("dark")
    browser.open(export(shop))
    assert is_dark()
    browser.click("#switch-theme")
    browser.driver.refresh()
    assert not is_dark()


def assert_annotations_agree(browser, result, function, *filters):
    whole = result.report("summary", *filters)["cpu_s"]

    def share(weight):
        return pytest.approx(100 * weight / whole, abs=0.051)

    browser.click(".menu button", function)
    for view, key in ("source", "line"), ("assembly", "address"):
        rows = result.sonde.json("annotate", result.path, function, "--view", view, *filters)[
            "rows"
        ]
        expected = [
            [share(row["total_s"]), share(row["self_s"]), str(row[key]).removeprefix("0x")]
            for row in rows
            if row["total_s"]
        ]
        cells = browser.cells(f".{view} .line", ".share, .place")
        on_page = [[float(a[:-1]), float(b[:-1] or 0), place] for a, b, place in cells if a]
        assert on_page == expected != []


def test_deep_recursion_is_counted_once(browser, sonde, workload):
    result = sonde.record("--", workload("collect/maze.c"), 0.5, 8)
    path = export(result)
    assert path.stat().st_size > 250_000, "too small to have a block that is written in pieces"
    assert_hotspots_agree(browser.open(path, "view=bottom-up", TALL), result)
    browser.type("2", "3", "5")
    assert_annotations_agree(browser, result, "wander")


def test_source_and_assembly_have_the_figures_of_annotate(browser, shop):
    browser.open(export(shop, *SOURCES), "view=source", TALL)
    browser.drag("#plot", 0.1, 0.9)
    for function in "search", "count", "price":
        assert_annotations_agree(browser, shop, function, "--time", browser.state["time"])

    browser.click(".menu button", "search")
    browser.click(".source .line", "price();")
    assert any("price" in row for row in browser.cells(".assembly .marked"))
    browser.click(".assembly .line", "search")
    assert "search(depth - 1);" in browser.text(".source .marked")


def test_source_comes_only_from_where_the_user_says(browser, shop):
    assert "sink++" in export(shop, *SOURCES).read_text()
    assert "sink++" not in export(shop).read_text()
    browser.open(export(shop), "view=source")
    assert "--source-dir" in browser.text(".doubt") and browser.find(".assembly .mnemonic")

    bare = export(shop, *SOURCES, "--no-source")
    assert "sink" not in bare.read_text()
    browser.open(bare, "view=source")
    assert "Source" not in browser.text("#tabs")


def test_names_stay_text_and_nothing_can_be_loaded(browser, shop):
    path = export(shop, *SOURCES)
    assert SECRET not in path.read_text()
    browser.open(path, size=TALL)
    seen = ""
    for view in "12345":
        browser.type(view)
        seen += browser.find("body").text
        assert not browser.cells("img")
    assert MARKUP in seen and ODD_FUNCTION in seen and "onerror=alert(2)>" in seen
    assert browser.complaints() == []

    loading = "fetch('data:,x').then(() => true, () => false).then(arguments[0])"
    assert browser.driver.execute_async_script(loading) is False
    assert "Content Security Policy" in browser.complaints()[0]


@pytest.mark.parametrize("value", ["1e999-NaN", "__proto__", "99999999", "0.5"])
def test_a_mangled_link_still_opens(browser, shop, value):
    keys = "metric time threads zoom sort function side window counters theme".split()
    browser.open(export(shop), "&".join(f"{key}={value}" for key in ["view", *keys]))
    assert shop.summary()["cpu_s"] == shown(browser.text("#details .total b"))
    browser.type("1345")


def test_a_page_with_no_samples_says_so(browser, shop):
    browser.open(export(shop, "--focus", "no such function"))
    assert browser.find("#empty").is_displayed()
    browser.type("134", Keys.DOWN, "2", Keys.DOWN, Keys.ENTER)


def test_a_diff_shows_what_grew(browser, shop, dearer):
    path = shop.sonde.directory / "diff.html"
    page = shop.sonde("diff", shop.path, dearer.path, "--format", "html").stdout
    assert SECRET not in page
    path.write_text(page)
    diff = shop.sonde.json("diff", shop.path, dearer.path)

    browser.open(path)
    assert dict(browser.cells(".tile"))["Verdict"] == diff["verdict"]
    assert diff["reason"] in browser.text(".summary")
    (price,) = [row for row in diff["rows"] if row["function"] == "price"]
    (cells,) = [row for row in browser.cells("#changes tr") if row[0] == "price"]
    assert price["total_change_s"] == shown(cells[5])

    browser.type("2", *[Keys.DOWN] * 4)
    assert browser.text("#details .name") == "main" and "(+" in browser.text("#details .total")
    colour = "return [...arguments[0].getContext('2d').getImageData(300, 90, 1, 1).data]"
    red, _, blue, _ = browser.driver.execute_script(colour, browser.find(".flame canvas"))
    assert red > blue + 40

    # The other thread has a larger share of the base.
    for side, at_the_edge in ("New widths", "main"), ("Base's widths", ODD_FUNCTION):
        browser.click("#sides button", side)
        browser.point(browser.actions(), ".flame canvas", 0.8, 90).perform()
        assert browser.text("#tooltip .name") == at_the_edge


def test_view_opens_a_private_file_in_the_browser(shop, tmp_path):
    opener = tmp_path / "xdg-open"
    opener.write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/opened\n')
    opener.chmod(0o755)
    view = shop.sonde("view", shop.path, env={"PATH": str(tmp_path)})
    path = Path(view.stdout.strip())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and view.stderr == ""
    assert path.read_bytes() == export(shop).read_bytes()
    opened = tmp_path / "opened"
    machine.wait_until(lambda: opened.exists() and opened.read_text() == view.stdout, "xdg-open")


def test_view_prints_the_path_if_there_is_no_browser(shop, tmp_path):
    view = shop.sonde("view", shop.path, "-o", "kept.html", env={"PATH": str(tmp_path)})
    assert view.stdout == f"{shop.sonde.directory}/kept.html\n"
    assert "open this file" in view.stderr

    shop.sonde("view", shop.path, "-o", tmp_path / "no.html", "--metric", "no", status=2)
    assert not list(tmp_path.iterdir())
