from xml.etree import ElementTree

from tests.benchmarks.race.chart import draw
from tests.benchmarks.race.figures import leads

RESULTS = {
    "slow & lean": {"events_per_s": 10, "peak_mb": 100},
    "fast": {"events_per_s": 40, "peak_mb": 800, "p50_ms": 60},
    "ours": {"events_per_s": 80, "peak_mb": 200, "p50_ms": 20, "restore_s": 1},
}


def test_a_lead_is_over_the_best_peer_at_each_figure():
    assert leads(RESULTS, "ours") == {"events_per_s": 2, "p50_ms": 3, "peak_mb": 0.5}


def test_bars_start_from_zero_and_ours_is_first():
    rates = ElementTree.fromstring(draw(RESULTS, "ours", "a run")).find("{*}g")
    widths = [float(bar.get("width")) for bar in rates.findall("{*}rect")]
    assert [round(80 * width / widths[0]) for width in widths] == [80, 10, 40]
