"""The HTML pages in a real browser."""

import itertools
import random
from functools import partial

import pytest

from support import wait_for
from support.experiments import answer_by_skill, write_experiment, write_tasks
from support.mock_servers import Http1Server
from support.pages import HOSTILE, Page, search_capacity, varied_records, write_zipkin
from support.runs import taking, write_run

from .browser import chromium

# For each figure, how many pixels have the colour of one of its series.
SERIES_PIXELS = """[...document.querySelectorAll("figure")].map((figure) => {
  const { canvas, data } = Chart.getChart(figure.querySelector(".plot canvas"));
  const wanted = data.datasets.map(({ borderColor }) => Chart.helpers.color(borderColor).rgb);
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
  let count = 0;
  for (let i = 0; i < pixels.length; i += 4)
    count += pixels[i + 3] > 100 && wanted.some(({ r, g, b }) =>
      Math.abs(pixels[i] - r) + Math.abs(pixels[i + 1] - g) + Math.abs(pixels[i + 2] - b) < 9);
  return count;
})"""
BACKGROUND = "getComputedStyle(document.body).backgroundColor"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def report(tailgate, tmp_path):
    def make(records, *rules, **manifest):
        tailgate("report", write_run(tmp_path / "run", records, gates={"rules": rules}, **manifest))
        return tmp_path / "run/report.html"

    return make


def check(browser, path, charts, **view):
    """Opens the page, and gives its visible text."""
    browser.open(path, **view)
    assert browser.evaluate("document.querySelector('h1').textContent") == Page(path).headline
    assert browser.problems == []
    assert browser.requests == [path.as_uri()]
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if charts:
        pixels = browser.evaluate(SERIES_PIXELS)
        assert len(pixels) == charts
        assert min(pixels) > 20
    assert browser.evaluate("document.querySelectorAll('figure').length") == charts
    return browser.evaluate("document.body.innerText")


def test_every_chart_of_a_run_is_drawn_in_light_and_dark_on_a_desk_and_a_phone(browser, report):
    path = report(varied_records(2000), "e2e.p95<=300ms", "ttft.p90<=1s")
    backgrounds = set()
    for scheme, width in itertools.product(("light", "dark"), (1100, 360)):
        check(browser, path, 9, scheme=scheme, width=width)
        backgrounds.add(browser.evaluate(BACKGROUND))
    assert len(backgrounds) == 2


def test_the_budget_and_the_curve_are_drawn_where_the_numbers_say(browser, report):
    """90 requests of 100 ms and 10 of 200 ms: the step is at p90, which is one nine, and the diamond at two."""
    check(browser, report(taking(100) * 90 + taking(200) * 10, "e2e.p99<=150ms"), 3)
    painted = """(nines, ms) => {
      const chart = Chart.getChart(document.querySelector("[data-plot=e2e] .plot canvas"));
      const [x, y] = [chart.scales.x.getPixelForValue(nines), chart.scales.y.getPixelForValue(ms)];
      const [red, , , alpha] = chart.ctx.getImageData(2 * x, 2 * y, 1, 1).data;
      return alpha > 200 && red < 200; // darker than the grid
    }"""
    places = {(0.9, 100): True, (0.9, 200): False, (1.02, 200): True, (1.02, 100): False, (2, 153): True}
    assert {place: browser.evaluate(f"({painted})({place[0]}, {place[1]})") for place in places} == places


def test_pointing_at_a_chart_gives_its_numbers(browser, report):
    check(browser, report(taking(100) * 99 + [{"outcome": "timeout", "e2e_ms": 500}]), 3)
    said = {}
    for name in ("e2e", "e2e-over-time", "failures"):
        canvas = f"document.querySelector('[data-plot={name}] .plot canvas')"
        box = browser.evaluate(f"{canvas}.scrollIntoView(), {canvas}.getBoundingClientRect().toJSON()")
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["right"] - 60, y=box["top"] + 30)
        lines = f"Chart.getChart({canvas}).tooltip.body?.flatMap(({{ lines }}) => lines)"
        said[name] = [line.strip() for line in wait_for(partial(browser.evaluate, lines), f"a tooltip on {name}")]
    assert said["e2e"] == ["Ok requests: 100 ms"]
    assert said["e2e-over-time"] == ["Median: 100 ms", "Slowest: 100 ms"]
    assert said["failures"] == ["Timeouts: 1 of 5"]
    assert browser.problems == []


def test_a_million_requests_make_a_small_page(browser, tailgate, tmp_path):
    draw = random.Random(1)
    times = (round(draw.lognormvariate(5, 1), 3) for _ in range(1_000_000))
    records = ({"ttft_ms": ms, "e2e_ms": ms + 9, "gaps_us": [9000], "input_tokens": int(ms * 7)} for ms in times)
    tailgate("report", write_run(tmp_path / "run", records), expect=0, timeout_s=300)
    assert (tmp_path / "run/report.html").stat().st_size < 500_000
    assert "1,000,000" in check(browser, tmp_path / "run/report.html", 6)


@pytest.mark.parametrize(
    ("records", "charts"),
    [
        ([], 0),
        ([{"outcome": "timeout", "e2e_ms": 1000}] * 20, 1),
        ([{"e2e_ms": 30, "ttft_ms": 10, "gaps_us": [20000]}], 3),
        ([{"e2e_ms": 20 + n, "input_tokens": 10 * n} for n in range(50)], 3),
        (taking(0, 0), 2),
        (taking(0.001, 0.002, 0.003, 1e9), 2),
    ],
    ids=["no request", "no success", "one request", "no streaming", "no time", "far apart"],
)
def test_unusual_runs_have_a_sound_page(browser, report, records, charts):
    text = check(browser, report(records), charts)
    assert not {"NaN", "nan", "undefined", "null", "inf"} & set(text.split())


def test_hostile_text_is_shown_as_text(browser, report):
    records = [
        {**record, "labels": {"profile": f"</script><!--<img>{n % 2}"}} for n, record in enumerate(varied_records(100))
    ]
    manifest = {"title": "title " + HOSTILE, "labels": {"key" + HOSTILE: "value" + HOSTILE}, "command": ["x" * 300]}
    path = report(records, **manifest)
    check(browser, path, 8, width=360)
    text = browser.evaluate("document.body.textContent")
    for before in ("title ", "key", "value", "HTTP 500 "):
        assert before + HOSTILE in text
    legend = browser.evaluate("document.querySelector('[data-plot=by-profile] .legend').textContent")
    assert legend == "</script><!--<img>0</script><!--<img>1"
    assert browser.evaluate("document.images.length") == 0


def test_the_policy_stops_a_script_that_was_put_into_the_page(browser, report):
    path = report(taking(1, 2))
    path.write_bytes(path.read_bytes() + b"<script>window.ran = true</script>")
    browser.open(path)
    assert browser.evaluate("window.ran") is None
    assert "Content Security Policy" in str(browser.problems)


def test_without_scripts_the_verdict_and_the_tables_still_read(browser, report):
    browser.open(report(varied_records(400), "e2e.p99<=100ms"), scripts=False)
    text = browser.evaluate("document.body.innerText")
    for part in ("Budget missed", "400 of 400 requests missed", "p99.9", "The slowest requests", "cold"):
        assert part in text
    assert "The charts need scripts" in text
    assert "by percentile" not in text


def test_paper_is_light_and_the_screen_stays_dark(browser, report):
    check(browser, report(varied_records(400)), 8, scheme="dark")
    dark = browser.evaluate(BACKGROUND)
    browser.evaluate(f"addEventListener('beforeprint', () => window.paper = [Chart.defaults.color, {SERIES_PIXELS}])")
    assert browser.pdf().startswith(b"%PDF")
    ink, pixels = browser.evaluate("window.paper")
    assert int(ink[1:3], 16) < 128
    assert min(pixels) > 20
    assert browser.evaluate(BACKGROUND) == dark
    assert browser.problems == []


def test_a_comparison_and_a_capacity_search(browser, tailgate, sim, tmp_path):
    write_run(tmp_path / "a", varied_records(400), title=HOSTILE)
    write_run(tmp_path / "b", varied_records(1000)[:400])
    tailgate("compare", "a", "b", "--out", "both.html")
    search_capacity(tailgate, sim("--ttft", "5ms", "--itl", "1ms").url)
    for view in ({"scheme": "dark"}, {"width": 360}):
        check(browser, tmp_path / "both.html", 3, **view)
        check(browser, tmp_path / "search/report.html", 5, **view)


def test_a_waterfall(browser, tailgate, tmp_path):
    spans = write_zipkin(
        tmp_path / "spans.json", [("root", None, 0, 100), (HOSTILE, 0, 20, 70), ("w" * 500, 1, 30, 31)]
    )
    tailgate("trace", spans, "--html", "trace.html", expect=0)
    for width in (1100, 360):
        check(browser, tmp_path / "trace.html", 0, width=width)
        assert HOSTILE in browser.evaluate("document.querySelector('.waterfall').textContent")


@pytest.mark.parametrize("width", [1100, 360])
def test_an_experiment_is_drawn_with_a_mark_for_each_candidate(browser, tailgate, tmp_path, serve, width):
    write_tasks(tmp_path, 60, lambda i: {"category": HOSTILE if i % 2 else "plain"})
    models = {"good": 3, "m80": 1, "m10": 0.2}
    price = {name: {"in": amount, "out": amount} for name, amount in models.items()}
    file = write_experiment(tmp_path, serve(Http1Server(answer_by_skill)).url, grid={"model": [*models]}, price=price)
    tailgate("experiment", file, "--out", "out", expect=0)
    assert "Failures by category" in check(browser, tmp_path / "out/report.html", 1, width=width)
    radii = browser.evaluate("""Chart.getChart(document.querySelector("canvas[role=img]"))
        .getSortedVisibleDatasetMetas().flatMap(({ data }) => data.map(({ options }) => options.radius))""")
    assert [(radius / max(radii)) ** 2 for radius in sorted(radii)] == pytest.approx([0.2 / 3, 1 / 3, 1])
