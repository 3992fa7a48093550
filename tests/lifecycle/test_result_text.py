"""Seeded property tests of job log parsing, output escaping and redaction."""

import json
from contextlib import redirect_stdout, suppress
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import ValidationError

from ballet.ci.actions import runner
from ballet.config import parse_config
from ballet.evidence import Assessment, Removal
from ballet.lifecycle.joblog import Result, UnreadableResultError, format_result_line, read_result
from ballet.lifecycle.markdown import format_pruning_markdown, format_verdict_markdown
from ballet.lifecycle.privacy import is_site_published, redact_pruning, redact_verdict
from ballet.verdict import Check, Pruning, Verdict
from tests.github_app.fake_github.fake_runner import create_project_files, format_runner_log

seeded_settings = settings(derandomize=True, max_examples=60, deadline=None, database=None)

RESULT_LINE = format_result_line(Result(run=1, attempt=1, verdict=Verdict(checks=[])))
UNICODE_SEPARATORS = {"\u2028", "\u2029"}
SPECIAL_FRAGMENTS = [
    *("\n", "\r", "\r\n", "\x0b", "\x85", "\u2028", "\ufeff", "\x1b[0m", "\t", "    ", "\\", "%0A"),
    *("::error::", "##[group]", RESULT_LINE, "2027-01-02T03:04:05.0000000Z "),
    *(
        "```",
        "~~~",
        "<img src=x>",
        "</details>",
        "-->",
        "[a](http://x.example)",
        "@ada",
        "#1",
        "# ",
        "|",
        "&lt;",
    ),
]
texts = st.lists(st.sampled_from(SPECIAL_FRAGMENTS) | st.text(max_size=5), max_size=6).map("".join)
text_lists = st.lists(texts, max_size=2)
checks = st.builds(
    Check,
    group=st.sampled_from(["structure", "api", "acceptance"]),
    name=texts,
    cause=texts,
    place=texts,
    advice=texts,
)
assessments = st.builds(Assessment, summary=texts, details=text_lists, advice=texts)
verdicts = st.builds(
    Verdict,
    contribution=st.none() | texts,
    checks=st.lists(checks, max_size=2),
    assessment=st.none() | assessments,
    review_reasons=text_lists,
    notes=text_lists,
    printed=texts,
)
prunings = st.builds(Pruning, removals=st.lists(st.builds(Removal, name=texts, summary=texts), max_size=2))
results = st.builds(Result, verdict=st.none() | verdicts, pruning=st.none() | prunings)


@seeded_settings
@given(results, texts)
def test_result_round_trips_through_a_log_with_arbitrary_output(result, text):
    with redirect_stdout(StringIO()) as output:
        runner.print_escaped(text)
        runner.write_annotation("error", text, text)
        print(format_result_line(result))
    lines = output.getvalue().splitlines()
    assert read_result(format_runner_log(*lines)) == result
    assert sum(line.strip().startswith("::") for line in lines) == 3 and "##[" not in output.getvalue()


@pytest.mark.parametrize("separator", sorted(UNICODE_SEPARATORS))
def test_annotation_with_a_unicode_separator_is_one_line(separator, capsys):
    runner.write_annotation("error", f"a{separator}b")
    assert len(capsys.readouterr().out.splitlines()) == 1


@seeded_settings
@given(results, st.data())
def test_corrupted_log_returns_a_result_or_raises_unreadable_result(result, data):
    log = format_runner_log(format_result_line(result))
    start = data.draw(st.integers(0, len(log)))
    corrupted_log = (
        log[:start] + data.draw(st.binary(max_size=4)) + log[start + data.draw(st.integers(0, 40)) :]
    )
    with suppress(UnreadableResultError):
        assert isinstance(read_result(corrupted_log), Result)


@seeded_settings
@given(verdicts, st.sampled_from([*Verdict.model_fields, "verdict", "needs_review"]), st.data())
def test_parsed_verdict_is_accepted_only_if_its_checks_pass(verdict, key, data):
    scalars = st.none() | st.booleans() | st.integers() | st.just("accepted")
    value = data.draw(scalars | st.lists(scalars, max_size=2) | st.dictionaries(texts, scalars, max_size=2))
    with suppress(ValidationError):
        parsed_verdict = Verdict.model_validate_json(
            json.dumps(verdict.model_dump(mode="json") | {key: value})
        )
        assert parsed_verdict.accepted == (
            parsed_verdict.assessment is not None and all(check.passed for check in parsed_verdict.checks)
        )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"echo {RESULT_LINE}", f" {RESULT_LINE}"], "contains 0 results"),
        ([RESULT_LINE, RESULT_LINE], "contains 2 results"),
        ([RESULT_LINE.replace("/1 ", "/2 ")], "Update the bot"),
        ([RESULT_LINE[:-1]], "malformed"),
        (["ballet-result/1 " + "[" * 100_000], "malformed"),
    ],
)
def test_unreadable_log_error_names_the_cause(lines, message):
    with pytest.raises(UnreadableResultError, match=message):
        read_result(format_runner_log(*lines))


@seeded_settings
@given(verdicts, prunings)
def test_contributors_text_cannot_link_embed_or_mention_in_a_comment(verdict, pruning):
    tokens = (
        MarkdownIt()
        .enable("table")
        .parse(f"{format_verdict_markdown(verdict)}\n\n{format_pruning_markdown(pruning)}")
    )
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}
    assert not any(mention in child.content for child in inline for mention in ("@ada", "#1", "://"))
    markup = {token.content.strip() for token in tokens if token.type == "html_block"}
    assert markup <= {"<details><summary>What it printed</summary>", "</details>"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h3", "h3"]


def create_config(**data):
    settings = json.loads(create_project_files()["ballet.yml"])
    return parse_config(json.dumps(settings | {"data": settings["data"] | data}))


def test_private_data_is_redacted_unless_publish_is_set():
    private_text = "town is 41.7"
    verdict = Verdict(
        checks=[
            Check(
                group="acceptance",
                name="adds information",
                passed=True,
                cause=private_text,
                advice=private_text,
            )
        ],
        assessment=Assessment(
            accepted=True,
            summary=private_text,
            details=[private_text],
            advice=private_text,
            review_reasons=[private_text],
        ),
        review_reasons=[private_text],
        notes=[private_text],
        printed=private_text,
    )
    pruning = Pruning(
        removals=[Removal(name="user_a/feature_a.py", summary=private_text)], notes=[private_text]
    )
    redacted = (
        redact_verdict(verdict, create_config(private=True), []),
        redact_pruning(pruning, create_config(private=True)),
    )
    assert (
        private_text not in repr(redacted)
        and redacted[0].needs_review
        and redacted[1].pruned == pruning.pruned
    )
    assert redact_verdict(verdict, create_config(private=True, publish=True), []) == verdict


def test_site_of_private_data_or_repository_requires_publish():
    cases = [({}, False), ({}, True), ({"private": True}, False), ({"private": True, "publish": True}, True)]
    assert [is_site_published(create_config(**data), private) for data, private in cases] == [
        True,
        False,
        False,
        True,
    ]
