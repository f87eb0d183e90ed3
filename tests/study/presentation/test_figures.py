import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb

from reachset.study.presentation import outputs
from reachset.study.presentation.figures import STYLE, draw, write
from tests.study.presentation.programs import pdf_text
from tests.study.presentation.runs import benchmark_study, made_up

pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "error:.*constrained_layout")


@pytest.mark.parametrize(
    "name",
    [
        "outcomes",
        "benchmark",
        "loopholes",
        "set_sizes",
        "theorem4",
        "families",
        "splits",
        "frontier",
    ],
)
@pytest.mark.sampled(every=8)
def test_long_names_stay_on_the_page_and_equal_series_all_show(runs, name):
    assert f"{name}.pdf" in outputs.figure_files(runs["own"].study)
    figure = draw(runs["own"], name)
    with mpl.rc_context(STYLE):
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        drawn = figure.get_tightbbox()
    assert figure.get_figwidth() == 5.5
    assert figure.bbox_inches.padded(0.01).count_contains(drawn.get_points()) == 2
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    for panel in figure.axes:
        left, low, right, high = panel.bbox.padded(-3).extents.astype(int)
        for line in panel.lines:
            if line.get_linestyle() != "None" and line.get_color() != "grey":
                distance = np.abs(pixels[low:high, left:right] - to_rgb(line.get_color()))
                assert (distance.max(axis=2) < 0.1).sum() > 50


@pytest.mark.long
def test_seven_methods_under_three_action_sets_fit_a_page():
    run = made_up(benchmark_study(action_sets=["actual", "separable", "simple"]))
    assert draw(run, "outcomes").get_figheight() < 9


def test_each_bar_of_the_benchmark_is_as_long_as_its_share(runs):
    run = runs["benchmark"]
    counts = run["seeds_recourse"].query("dataset == 'heloc' and model == 'lr'")
    totals = counts.groupby("method", sort=False).sum(numeric_only=True)
    shares = [totals["found"] / totals["possible"], totals["optimal"] / totals["compared"]]
    for panel, share in zip(draw(run, "benchmark").axes, shares, strict=True):
        widths = np.array([bar.get_width() for bar in panel.patches[:14]])
        assert widths[1::2] / widths[::2] == pytest.approx(share.to_numpy(float))


@pytest.mark.long
def test_a_pdf_has_the_names_as_text_and_the_same_bytes_each_time(runs, tmp_path):
    first, second = tmp_path / "a/families.pdf", tmp_path / "b/families.pdf"
    write(runs["own"], [first])
    write(runs["own"], [second])
    assert first.read_bytes() == second.read_bytes()
    assert b"/Type3" not in first.read_bytes()
    assert r"$\input{x}$" in pdf_text(first)
