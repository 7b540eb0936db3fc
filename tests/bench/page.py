"""The HTML report of 1 million samples in headless Chromium, with no GPU, at 1600 by 1000 pixels.

client/large_result.c writes the results. Each figure is the median of --repeats runs, by the
browser's clock. Opening lasts from the navigation to the first frame painted after the page's
script. A zoom (a click on a frame) and a range (a move of a drag on the timeline) last from the
input event to the next frame painted. speedscope opens the same result as folded stacks, which have
no threads and no times. `--repeats 1` is a quick look.
"""

import base64
import statistics
import subprocess

import machine
from browser import chromium
from driver import Sonde
from tables import megabytes, milliseconds, print_table, verdict

SAMPLES, STACKS, SIZE = 1_000_000, [20_000, 200_000], (1600, 1000)
OPEN_LIMIT_S, ZOOM_LIMIT_S = 2, 0.1
# Its folded stacks are over 100 MB for more than this.
MOST_PEER_STACKS = 20_000
SPEEDSCOPE = machine.BUILD / "npm/speedscope/node_modules/speedscope/dist/release/index.html"

PAINTED = "const painted = (then) => requestAnimationFrame(() => setTimeout(then));"
WHEN_TITLED = f"""{PAINTED}
    const [title, done] = arguments;
    const look = () => document.title.includes(title) ? done(performance.now()) : painted(look);
    painted(look);"""
TIME_EVENT = f"""{PAINTED}
    window.answered = new Promise((done) => addEventListener(arguments[0], (event) =>
        painted(() => done(performance.now() - event.timeStamp)),
        {{capture: true, once: true}}));"""


def time_opening(browser, path, fragment, title):
    browser.open(path, fragment, SIZE)
    return browser.driver.execute_async_script(WHEN_TITLED, title) / 1000


def time_answer(browser, actions, event):
    browser.settle()
    browser.driver.execute_script(TIME_EVENT, event)
    actions.perform()
    return browser.driver.execute_async_script("answered.then(arguments[0])") / 1000


def measure(browser, path):
    opening = time_opening(browser, path, "", "server")
    click = browser.point(browser.actions(), ".flame canvas", 0.01, 30).click()
    zoom = time_answer(browser, click, "click")
    browser.point(browser.actions(), "#plot", 0.1, 10).click_and_hold().perform()
    drag = browser.point(browser.actions(), "#plot", 0.9, 10)
    chosen = time_answer(browser, drag, "pointermove")
    browser.actions().release().perform()
    assert browser.state.keys() == {"zoom", "time"}
    return opening, zoom, chosen


def measure_peer(browser, sonde, result):
    folded = sonde("export", result, "--format", "folded").stdout.encode()
    script = sonde.directory / "profile.js"
    script.write_text(
        f'speedscope.loadFileFromBase64("server", "{base64.b64encode(folded).decode()}")'
    )
    return time_opening(browser, SPEEDSCOPE.resolve(), f"localProfilePath={script}", "server")


def row(browser, sonde, stacks, repeats):
    result, page = sonde.directory / f"result{stacks}", sonde.directory / "page.html"
    subprocess.run([machine.BUILD / "large_result", result, str(SAMPLES), str(stacks)], check=True)
    sonde("export", result, "--format", "html", "-o", page)
    runs = [measure(browser, page) for _ in range(repeats)]
    opening, zoom, chosen = map(statistics.median, zip(*runs))
    peer = "not run"
    if SPEEDSCOPE.exists() and stacks <= MOST_PEER_STACKS:
        runs = [measure_peer(browser, sonde, result) for _ in range(repeats)]
        peer = milliseconds(statistics.median(runs))
    times = map(milliseconds, (opening, zoom, chosen))
    met = opening <= OPEN_LIMIT_S and zoom <= ZOOM_LIMIT_S
    return [f"{stacks:,}", megabytes(page.stat().st_size), *times, peer, verdict(met)]


def run(options):
    target = f"≤ {OPEN_LIMIT_S} s and {milliseconds(ZOOM_LIMIT_S)}"
    with machine.public_directory() as directory, chromium() as browser:
        print_table(
            f"The page for {SAMPLES:,} samples",
            ["distinct stacks", "file", "opens", "zoom", "range", "speedscope opens", target],
            (row(browser, Sonde(directory), stacks, options.repeats) for stacks in STACKS),
        )
