"""What the site says about a project's history, hosting and labels."""

import re
import subprocess
from html import unescape

import numpy as np
import pytest

from ballet.analysis.distributions import TargetSeries
from ballet.analysis.record import format_score
from ballet.project import Project
from ballet.reporting.site.plots import Plotter
from ballet.reporting.site.setup import Hosting
from ballet.reporting.site.svg import shorten_labels
from tests.analysis.conftest import OLD, TOWN
from tests.conftest import Checkout, create_feature_source, create_houses, create_project


def build_page(checkout, *flags):
    assert (result := checkout.ballet("site", *flags)).status == 0, result.text
    return (checkout.root / "site/index.html").read_text()


def get_section_text(html, section):
    markup = re.search(rf'<section id="{section}">.*?</section>', html, re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def test_broken_draft_and_restored_contributions_are_shown_as_such(populated_checkout):
    project = populated_checkout
    project.git("remote", "add", "origin", "https://token@github.com/acme/homes.git")
    project.configure(description="Sales in <four> towns.", columns={"town": "Where it stands."})
    project.write(OLD, create_feature_source('"age", lambda age: age > 45, name="Old"'))
    project.commit("Restore it (#12)")
    project.accept({TOWN: "import absent_package\n" + create_feature_source('["town"], None')})
    project.accept({"user_ada/stage_fill.py": "from ballet import Stage\nstage = Stage(abs, input=['age'])"})
    project.write("user_dee/feature_noise.py", create_feature_source('"noise", None'))
    html = build_page(project)
    assert "<dt>features</dt><dd>5</dd>" in html and "<dt>contributors</dt><dd>3</dd>" in html
    assert "Town broken cy" in get_section_text(html, "features")
    assert re.search(r"cy 1 broken feature ≥ \S+% 2 0", get_section_text(html, "contributors"))
    assert "dee 1 draft 0% 0 0" in get_section_text(html, "contributors")
    assert "town" not in get_section_text(html, "contribute").partition("Unused column")[2]
    assert "Old restored" in get_section_text(html, "features") and "Old" not in get_section_text(
        html, "pruned"
    )
    assert "Sales in &lt;four&gt; towns." in html and "town Where it stands." in get_section_text(
        html, "data"
    )
    assert f"https://github.com/acme/homes/blob/HEAD/src/homes/features/contrib/{OLD}" in html
    assert "https://github.com/acme/homes/pull/12" in html and "token@" not in html


def test_shallow_clone_is_reported(populated_project, tmp_path):
    populated_project.git("clone", "-q", "--depth=1", populated_project.root.as_uri(), tmp_path / "clone")
    html = build_page(Checkout(tmp_path / "clone"), "--private-repository")
    assert "git fetch --unshallow" in html and "<dt>Merged</dt>" not in html


def test_commands_for_submitting_without_github_lead_to_a_merge(checkout, tmp_path):
    checkout.git("clone", "-q", checkout.root, tmp_path / "clone")
    clone, hosting = Checkout(tmp_path / "clone"), Hosting.from_project(Project(checkout.root))
    start_command = hosting.list_setup_steps()[-1].commands[0]
    assert clone.ballet(*start_command.split()[1:]).status == 0
    clone.write("user_your_login/feature_my_idea.py", create_feature_source('"size", None'))
    contributor_step, (fetch_command, merge_command) = (
        step.commands for step in hosting.list_submission_steps()
    )
    subprocess.run(" && ".join(contributor_step), shell=True, cwd=clone.root, check=True)
    (clone.root / "my_idea.bundle").rename(checkout.root / "my_idea.bundle")
    checkout.git(*fetch_command.split()[1:])
    assert (result := checkout.ballet(*merge_command.split()[1:])).status == 0, result.text


def test_every_class_is_plotted_and_a_missing_category_is_named(tmp_path):
    table = create_houses().assign(price=lambda table: "class " + (table["id"] % 9).astype(str))
    dataset = Project(create_project(tmp_path, table, "price").root).load_dataset()
    series = TargetSeries.from_dataset(dataset)
    assert series.labels[-1] == "4 other classes" and (series.values.sum(axis=1) == 1).all()
    plot = Plotter(dataset, series).create_plot(np.eye(2)[np.arange(400) % 2], ["town_north", "town_nan"])
    assert plot.legend == series.labels and ">(missing)<" in plot.svg


def test_shortened_labels_stay_distinct():
    labels = [
        f"Distance to the {place} in {unit}" for place in ("school", "station") for unit in ("km", "miles")
    ]
    short_labels = shorten_labels([*labels, "Distance to the", "Age"], 15)
    assert len(set(short_labels)) == 6 and short_labels[-1] == "Age" and max(map(len, short_labels)) <= 18


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (0.93312, "0.933"),
        (-0.000234, "-0.000234"),
        (-2.5e-9, "-2.50e-09"),
        (-0.0, "0.000"),
        (-1234.5, "-1,234"),
    ],
)
def test_small_score_keeps_its_digits(score, expected):
    assert format_score(score) == expected
