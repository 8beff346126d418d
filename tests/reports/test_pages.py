"""Every page, in a real browser, with names that try to be markup."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import lightdet
from lightdet.api.training import Tuned
from lightdet.jobs.search.log import frontier
from lightdet.jobs.search.space import search_spec
from lightdet.registry.versions import GRAPH, REPORT, fetch, find_version
from lightdet.reports.drawing import draw_objects
from lightdet.reports.search_plots import search_plots
from lightdet.training.reporting import Trial
from lightdet_edge import Detector
from support.commands import answer, run
from support.datasets import put
from support.devices import Camera
from support.networks import TINY, new_job, train
from support.releases import edited, fleet, variant

NAMES = {"circle": '<img src="//a" onerror=alert(1)>', "square": "=1+1", "triangle": "三角形 مثلث"}
RENAMED = [word for old, new in NAMES.items() for word in ("--set", f"data.rename.{old}='{new}'")]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("Chromium is absent.")
    with sync_playwright() as playwright:
        yield (chromium := playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-pings"]))
        chromium.close()


@pytest.fixture
def text_of(browser):
    def visit(path):
        """At a desktop's and a phone's width. LIGHTDET_SCREENSHOTS names a folder to keep pictures in."""
        page, problems = browser.new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on(
            "request",
            lambda request: (
                request.url in (path.as_uri(),) or request.url.startswith("data:") or problems.append(request)
            ),
        )
        page.goto(path.as_uri())
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("LIGHTDET_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{path.stem}-{width}.png"), full_page=True)
        assert (problems, page.locator("script, [onerror]").count(), page.evaluate("document.compatMode")) == (
            [],
            0,
            "CSS1Compat",
        )
        return page.inner_text("body")

    return visit


def test_a_models_report_and_its_threshold(trained, tmp_path, text_of, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    score = answer("models", "show", "shapes", "--open", "--html", path := tmp_path / "model.html")["score"]
    assert (opened, Detector(fetch(find_version("shapes"), GRAPH)).card.score, score != 0.25) == (
        [path.as_uri()],
        score,
        True,
    )
    text = text_of(path)
    for part in ("Loss", "Val AP", "Confusion", "badly placed", "by object size", "worst images", "labelling mistakes"):
        assert part in text
    assert f"{trained.metrics['ap']:.3f}" in text


def test_names_stay_text_in_a_report_and_a_datasets_page(shapes, tmp_path, text_of):
    folder = train(new_job(shapes, TINY | {"size": 64, "epochs": 1, "data.rename": NAMES, "model.score": 0.01}))
    assert folder.outcome().score == 0.01
    run("data", "check", shapes, *RENAMED, "--html", tmp_path / "data.html")
    for path in (put(tmp_path / "names.html", folder.store.get(folder.key(REPORT))), tmp_path / "data.html"):
        assert all(name in text_of(path) for name in NAMES.values())


def test_promotion_refusal_and_fleet_pages(trained, tmp_path, text_of, monkeypatch):
    monkeypatch.setenv("LIGHTDET_STORE", str(tmp_path / "store"))
    fleet(name="paged", policy={"min_ap": 1})
    run("promote", "shapes", "--fleet", "paged", "--html", tmp_path / "refused.html", status=3)
    run("promote", "shapes", "--fleet", "paged", "--html", tmp_path / "promoted.html", "--override", NAMES["circle"])
    assert "failed\tAP" in text_of(tmp_path / "refused.html")
    assert NAMES["circle"] in text_of(tmp_path / "promoted.html")
    camera, _ = (Camera(tmp_path, name, "paged") for name in ("カメラ-1", "camera-2"))
    camera.sync()
    with Detector.follow(camera.folder) as detector:
        detector.report_error(NAMES["circle"])
    camera.sync()
    run("fleet", "status", "paged", "--html", tmp_path / "fleet.html")
    assert all(part in text_of(tmp_path / "fleet.html") for part in (NAMES["circle"], "カメラ-1", "never reported"))
    assert ".html" in run("fleet", "status", "paged", "--html", tmp_path / "fleet.onnx", status=2).stderr


def test_a_searchs_page(trained, tmp_path, text_of):
    search = search_spec(
        {"space": {"train.lr": {"low": 1e-3, "high": 1e-2, "log": True}, "size": [64, 96]}, "max_size_mb": 1}
    )
    trials = [
        Trial(
            number=n,
            params={"train.lr": n * 1e-3 or None, "size": 64},
            status="stopped",
            scores=[n / 9],
            ap=n / 9,
            ended=n,
            latency_ms=n + 1,
        )
        for n in range(5)
    ]
    trials.append(Trial(number=5, params=trials[0].params, status="failed", error=NAMES["circle"]))
    plots = [
        put(tmp_path / name, png) for name, png in search_plots(trials, search, {"size": 1}, frontier(trials)).items()
    ]
    tuned = Tuned(
        **dict(lightdet.resume(trained.job)),
        trials=trials,
        winner=4,
        test=None,
        frontier=[],
        concurrent_trials=1,
        job_file="",
        plots=plots,
    )
    assert NAMES["circle"] in text_of(lightdet.write_page(tuned, tmp_path / "search.html"))


def test_compare_tells_a_real_difference_from_none(trained, shapes, tmp_path, text_of):
    blunted = variant(edited(fetch(find_version("shapes"), GRAPH).read_bytes(), "head.offsets", np.zeros_like))
    compared = answer("models", "compare", "shapes", twin := variant(), blunted)
    first, same, worse = compared["overall"]
    assert (compared["models"], first["ap"]) == (
        ["shapes/1", twin, blunted],
        pytest.approx(trained.metrics["ap"], abs=0.005),
    )
    assert ((same["low"], same["high"]), worse["low"] < worse["difference"] < worse["high"] < 0) == ((0, 0), True)
    assert (
        "none of the models trained on"
        in run("models", "compare", "shapes", twin, "--data", shapes, "--split", "train", status=2).stderr
    )
    files = "--csv", tmp_path / "out.csv", "--html", tmp_path / "compare.html"
    assert "worse" in run("models", "compare", "shapes", blunted, "--data", shapes, *RENAMED[2:], *files).stdout
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {"(all)", "circle", "'=1+1", NAMES["triangle"]}
    assert NAMES["triangle"] in text_of(tmp_path / "compare.html")


@pytest.mark.parametrize("names", [("кот", "пёс"), ("é", "ü"), ("猫", "犬")])
def test_names_in_other_scripts_are_drawn_as_letters_and_not_as_equal_boxes(names):
    if names[0] == "猫" and not os.popen("fc-list :lang=ja").read():
        pytest.skip("No font with Japanese letters is installed.")
    blank, box = np.zeros((200, 200, 3), np.uint8), np.array([[20, 50, 150, 150]])
    assert len({draw_objects(blank, box, [0], [name]).tobytes() for name in names}) == 2
