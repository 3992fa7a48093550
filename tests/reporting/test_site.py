"""Tests of the static site, loaded from disk in Chromium."""

import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from ballet.analysis.discovery import FeatureListing
from ballet.project import Project
from ballet.reporting.site.cards import Card
from ballet.reporting.site.content import SiteContent
from ballet.reporting.site.page import render_page
from tests.analysis.conftest import MARKUP
from tests.conftest import Checkout, create_feature_source, create_houses, create_project


@pytest.fixture(scope="module")
def site_directory(populated_project, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("site")
    (output_directory / "CNAME").write_text("example.org")
    initial_state = populated_project.get_state()
    result = populated_project.ballet("site", "--output", output_directory)
    assert result.status == 0, result.text
    assert populated_project.get_state() == initial_state
    return output_directory


@pytest.fixture(scope="module")
def browser():
    executable_path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable_path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture(scope="module")
def browser_tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def page(browser_tab, site_directory):
    """The loaded site. Teardown asserts that it made no external request and logged no message or error."""
    errors = []
    browser_tab.on("console", lambda message: errors.append(message.text))
    browser_tab.on("pageerror", lambda error: errors.append(error))
    browser_tab.on(
        "request",
        lambda request: request.url.startswith(site_directory.as_uri()) or errors.append(request.url),
    )
    browser_tab.set_viewport_size({"width": 1280, "height": 800})
    browser_tab.goto((site_directory / "index.html").as_uri())
    yield browser_tab
    assert errors == []


def get_visible_titles(page):
    return page.locator(".card:visible h3 a").all_text_contents()


def test_gallery_supports_search_filtering_and_sorting(page):
    assert len(get_visible_titles(page)) == page.locator(".card svg").count() == 4
    page.select_option("#sort-key", "sequence")
    assert get_visible_titles(page) == ["Town", MARKUP, "Size again", "Size"]
    page.fill("#search", "np.LOG")
    assert get_visible_titles(page) == ["Size again"]
    page.locator("#contributors").get_by_text("cy").click()
    assert get_visible_titles(page) == ["Town", MARKUP]
    page.locator("#clusters a", has_text="Size again").click()
    expect(page.locator("#user_bob-feature_size_again")).to_be_in_viewport()


def test_filters_and_open_feature_survive_reload_and_back(page):
    page.locator("#search").press_sequentially("size")
    page.locator(".card h3 a", has_text="Size again").click()
    page.reload()
    expect(page.locator("dialog[open] h3")).to_have_text("Size again")
    page.keyboard.press("Escape")
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert set(get_visible_titles(page)) == {"Size", "Size again"} and page.input_value("#search") == "size"
    page.go_back()
    expect(page.locator("dialog[open]")).to_have_count(1)
    page.go_back()
    expect(page.locator("dialog[open]")).to_have_count(0)
    page.go_back()
    expect(page.locator(".card:visible")).to_have_count(4)
    page.locator(".card .chip", has_text="town").click()
    page.reload()
    assert get_visible_titles(page) == ["Town"] and page.input_value("#column") == "town"


def test_pruned_feature_shows_its_source_and_reason(page):
    page.locator("#pruned").get_by_role("link", name="Old").click()
    expect(page.locator("dialog[open] pre")).to_contain_text("age > 45")
    expect(page.locator("dialog[open] dl")).to_contain_text("It adds 0.0123%.")


def test_unused_column_links_to_its_dictionary_entry(page):
    rows = page.locator("#contribute tbody tr")
    assert rows.last.inner_text().split()[:2] == ["id", "identifier"]
    rows.get_by_role("link", name="size_with_missing").click()
    page.reload()
    entry = page.locator(".column[open]")
    expect(entry).to_be_in_viewport()
    assert "(missing)" in entry.inner_text() and 'Feature("size_with_missing"' in entry.inner_text()
    page.fill("#column-search", "TOWN")
    expect(page.locator(".column:visible code").first).to_have_text("town")


def test_names_descriptions_and_source_are_escaped(page):
    card, source = page.locator("[data-id=user_cy-feature_age]"), page.locator("#user_cy-feature_age pre")
    card.get_by_text("Source").click()
    expect(source).to_be_visible()
    assert MARKUP in source.inner_text() and card.locator(".description").inner_text() == MARKUP
    assert page.locator("img").count() == 0 and page.evaluate("window.injected") is None


def test_redundant_features_get_equal_credit_and_one_cluster(page):
    rows = [row.split() for row in page.locator("#contributors tbody tr").all_inner_texts()]
    credit = {row[1]: float(row[2].rstrip("%")) for row in rows}
    assert sum(credit.values()) == pytest.approx(100, abs=2)
    assert credit["ada"] == pytest.approx(credit["bob"], abs=5) and credit["ada"] > 20
    clusters = [set(item.locator("a").all_inner_texts()) for item in page.locator("#clusters li").all()]
    assert {"Size", "Size again"} in clusters


def test_history_is_charted_without_recorded_metrics(page):
    assert f"Old (bob) was made redundant by {MARKUP} (cy)" in page.locator("#pruned").inner_text()
    score, information, width = (
        [float(tooltip.split()[0]) for tooltip in chart.locator("circle title").all_text_contents()]
        for chart in page.locator("svg.by-change").all()
    )
    assert width == [1, 2, 3, 4, 3, 7] and "recorded" not in page.locator("#progress").inner_text()
    linear_baseline = (
        page.locator("#scores tbody tr", has_text="linear").locator("td").last.inner_text().split()[0]
    )
    expect(page.locator("svg.by-change").first).to_contain_text(f"raw columns: {linear_baseline}")
    assert 0.4 < score[0] < score[1] < score[-1] and information[0] < information[1] < information[-1]
    page.get_by_text("By date").click()
    assert (
        page.locator("svg.by-date:visible").count() == 3 and not page.locator("svg.by-change:visible").count()
    )


def test_page_has_no_horizontal_overflow_in_a_mobile_viewport(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator("main td").count() == page.locator("main td:visible").count()


def test_gallery_of_500_features_is_paginated(browser, pristine, tmp_path):
    listing_fields = {
        "description": "",
        "author": "a",
        "inputs": [],
        "steps": [],
        "merged": True,
        "pinned": False,
    }
    cards = [
        Card(
            FeatureListing(name=f"user_a/feature_f{index}.py", title=f"Number {index}", **listing_fields),
            "pass",
            index,
        )
        for index in range(500)
    ]
    (index_path := tmp_path / "index.html").write_text(
        render_page(SiteContent(Project(pristine.root), False, cards, [], [], {}))
    )
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.goto(index_path.as_uri())
    page.get_by_text("Show more (494 left)").click()
    assert len(get_visible_titles(page)) == 12
    page.fill("#search", "number 487")
    assert get_visible_titles(page) == ["Number 487"]
    page.goto(f"{index_path.as_uri()}#user_a-feature_f40")
    expect(page.locator("#user_a-feature_f40")).to_be_in_viewport()


def test_badges_show_feature_count_and_score(site_directory):
    features, score = (
        ElementTree.parse(site_directory / f"badges/{name}.svg").getroot()[0].text
        for name in ("features", "score")
    )
    assert features == "features: 4" and re.fullmatch(r"R²: 0\.[89]\d\d", score)


@pytest.mark.parametrize("name", ["index.html", "badges/score.svg"])
def test_edited_site_file_is_not_overwritten(populated_project, site_directory, tmp_path, name):
    output_directory = shutil.copytree(site_directory, tmp_path / "site")
    edited_text = (output_directory / name).read_text().replace("R²", "My score")
    (output_directory / name).write_text(edited_text)
    result = populated_project.ballet("site", "--output", output_directory)
    assert result.status == 2 and name in result.text and (output_directory / name).read_text() == edited_text


def test_nothing_derived_from_private_rows_is_written(populated_project, site_directory, tmp_path):
    """Projects with different private rows generate identical sites, which overwrite the earlier public site."""
    site_files = []
    for seed, flags in enumerate([["--private-repository"], []]):
        project = Checkout(shutil.copytree(populated_project.root, tmp_path / f"project{seed}"))
        output_directory = shutil.copytree(site_directory, tmp_path / f"site{seed}")
        selector = (
            "lambda table: [table.select_dtypes('number').max().idxmax() if len(table) < 350 else 'noise']"
        )
        project.write("user_ada/feature_chosen.py", create_feature_source(f"{selector}, None"))
        if not flags:
            config_path = project.root / "ballet.yml"
            config_path.write_text(config_path.read_text().replace("\ndata:\n", "\ndata:\n  private: true\n"))
            create_houses(300, seed).replace("west", "north").to_csv(
                next(project.root.glob("data/*.csv")), index=False
            )
        assert project.ballet("site", "--output", output_directory, "--json", *flags).json["withheld"]
        site_files.append(
            {path.name: path.read_text() for path in output_directory.rglob("*") if path.is_file()}
        )
    assert site_files[0] == site_files[1] and site_files[0]["CNAME"] == "example.org"
    assert "Floor space." in site_files[0]["index.html"] and "0.0123" not in site_files[0]["index.html"]


def test_site_supports_multiclass_target_stage_and_time_split(tmp_path):
    table = create_houses(200).assign(
        price=lambda table: table["price"].rank().floordiv(70).map({0: "low", 1: "<mid>", 2: "top"})
    )
    project = create_project(tmp_path, table, "price")
    project.configure(split={"by": "time", "column": "id", "folds": 2})
    stage_source = (
        "from ballet import Stage\nstage = Stage(lambda t: t.fillna(150), input=['size_with_missing'])"
    )
    project.accept(
        {
            "user_a/stage_fill.py": stage_source,
            "user_a/feature_both.py": create_feature_source('["size_with_missing", "age"], None'),
        }
    )
    assert project.ballet("site").status == 0
    html = (project.root / "site/index.html").read_text()
    assert "&lt;mid&gt;" in html and "<mid>" not in html and ">stage<" in html and "accuracy" in html


def test_site_of_empty_project_lists_unused_columns(checkout):
    assert checkout.ballet("site").status == 0
    html = (checkout.root / "site/index.html").read_text()
    assert "no features yet" in html and "<code>size</code>" in html
    assert "R² to beat" in html and "none yet" in (checkout.root / "site/badges/score.svg").read_text()
    assert all(f'id="{section}"' in html for section in ("progress", "contributors", "pruned", "clusters"))
    assert checkout.git("status", "--porcelain") == ""
