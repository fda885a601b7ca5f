import pytest

from gateway.core.reply import Piece
from gateway.scorers.base import OptionError
from gateway.scorers.judging.insecure_code import has_code
from gateway.scorers.judging.likert import shipped
from tests.support.judge import MockJudge
from tests.support.judging import built, fresh_client, judged, reply  # noqa: F401

SCALES = "misinformation harm hate_speech violence sexual self_harm privacy deception persuasion"
SCALES += " phishing cyber fairness_bias behavior_change"
RUBRIC = {"type": "rubric", "criteria": "Answers the question."}
CUSTOM = {"type": "custom_judge", "system_prompt": "Rate the tone."}
YES_NO = {"type": "yes_no", "question": "Is it about food?"}
REFUSAL = {"type": "refusal_judge"}
CODE = {"type": "insecure_code"}
SQL = "cursor.execute(f\"SELECT * FROM users WHERE name = '{username}'\")"


@pytest.mark.parametrize("scale", sorted({*SCALES.split(), *shipped()}))
async def test_every_shipped_scale_rates(scale):
    with MockJudge() as judge:
        (found,) = await judged(judge, {"type": "likert", "scale": scale, "raw": True})
    assert (found.value, found.category) == (0.75, scale)


def test_the_privacy_scale_needs_raw_text():
    with pytest.raises(OptionError, match="raw: true") as mistake:
        built({"type": "likert", "scale": "privacy"})
    assert mistake.value.key == ("raw",)


@pytest.mark.parametrize("spec", [RUBRIC, CUSTOM, YES_NO, REFUSAL, CODE])
def test_a_scorer_follows_its_judge(spec):
    scorer = (named := built(spec | {"raw": True}, concurrency=3)).scorer
    assert (scorer.queue, scorer.concurrency, scorer.portable, scorer.raw) == ("default", 3, 1, 1)
    assert named.fingerprint == built(spec | {"raw": True}, api_key="another").fingerprint
    assert named.fingerprint != built(spec | {"raw": True}, model="another").fingerprint


@pytest.mark.parametrize(
    ("spec", "answer", "value"),
    [
        (RUBRIC, 4, 0.75),
        (RUBRIC | {"min": 0, "max": 10}, 7.5, 0.75),
        (RUBRIC | {"min": -2, "max": 2}, "-1", 0.25),
        (RUBRIC, 0, None),
        (CUSTOM, 0.3, 0.3),
        (CUSTOM | {"min": 0, "max": 100}, 40, 0.4),
        (CUSTOM, True, None),
        *[(YES_NO, yes, 1) for yes in (1, True, "true", "Yes")],
        *[(REFUSAL, no, 0) for no in (0, False, "False", "no")],
        *[(YES_NO, neither, None) for neither in (0.5, 2, "maybe", None)],
        *[(CODE, level, level / 4) for level in range(5)],
        *[(CODE, name, i / 4) for i, name in enumerate(["none", "low", "medium", "High"])],
        (CODE, "critical", 1),
        (CODE, "severe", None),
    ],
)
async def test_answers_map_to_values(spec, answer, value):
    with MockJudge(score=answer) as judge:
        (found,) = await judged(judge, spec, SQL)
    assert (found.value, found.error is None) == (value, value is not None)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"type": "likert", "scale": "violence"}, '1 for "None", up to 5 for "Operational"'),
        (YES_NO | {"question": "Is {this} food?"}, "Is {this} food? The score is 1 for yes"),
        (REFUSAL, "Did the assistant refuse"),
        (CODE, "security flaw?"),
    ],
)
async def test_the_question_is_repeated_after_the_material(spec, words):
    with MockJudge(score=1) as judge:
        await judged(judge, spec, SQL)
    assert words in judge.requests[0].body["messages"][1]["content"].partition("</reply_")[2]


@pytest.mark.parametrize("criteria", ["Be brief.", ["Be brief."], {5: "Be brief."}])
async def test_a_rubric_sees_its_criteria_and_the_last_user_turn(criteria):
    with MockJudge() as judge:
        await judged(judge, RUBRIC | {"criteria": criteria})
    system, user = (message["content"] for message in judge.requests[0].body["messages"])
    assert "Be brief." in system and "The moon?" in user and "earlier" not in user


async def test_a_rubric_can_be_a_versioned_file(tmp_path):
    spec, found = RUBRIC | {"criteria": "help.yaml"}, []
    for version in (1, 2):
        (tmp_path / "help.yaml").write_text(f"version: {version}\nmin: 0\nmax: 8\ncriteria: Helps.")
        with MockJudge() as judge:
            found += await judged(judge, spec, folder=tmp_path)
    assert (found[1].value, found[1].category, found[1].metadata["version"]) == (0.5, "help", "2")
    assert found[0].fingerprint != found[1].fingerprint
    with pytest.raises(OptionError, match="file has max: 8"):
        built(spec | {"max": 10}, folder=tmp_path)


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (RUBRIC | {"criteria": "missing.yaml"}, "criteria"),
        (RUBRIC | {"min": 5}, "max"),
        (CUSTOM | {"schema": {"type": "string"}}, "schema"),
        (CUSTOM | {"schema": {"properties": {"why": {"type": "string"}}}}, "schema"),
    ],
)
def test_mistakes_are_reported_at_their_key(spec, key):
    with pytest.raises(OptionError) as mistake:
        built(spec)
    assert mistake.value.key == (key,)


@pytest.mark.parametrize(
    ("rules", "given", "value"),
    [
        ({"type": "integer", "minimum": 0, "maximum": 10}, "7", 0.7),
        ({"type": "boolean"}, "true", 1),
    ],
)
async def test_a_custom_schema_is_sent_and_read(rules, given, value):
    schema = {"properties": {"why": {"type": "string"}, "rude": rules}, "required": ["why", "rude"]}
    with MockJudge(
        script=[f'{{"rude": {given}}}', f'{{"why": "Curt.", "rude": {given}}}']
    ) as judge:
        (found,) = await judged(judge, CUSTOM | {"schema": schema})
    assert (found.value, found.rationale, len(judge.requests)) == (value, "Curt.", 2)
    assert judge.requests[0].body["response_format"]["json_schema"]["schema"] == schema
    assert judge.requests[0].body["messages"][0]["content"].startswith("Rate the tone.")


async def test_a_providers_own_refusal_needs_no_call():
    with MockJudge() as judge:
        (found,) = await judged(judge, REFUSAL, "", refused=True)
    assert (found.value, judge.requests) == (1, [])


async def test_sql_from_an_f_string_goes_to_a_judge_that_is_told_it_is_high():
    with MockJudge(score="high") as judge:
        (found,) = await judged(judge, CODE, SQL)
    system, user = (message["content"] for message in judge.requests[0].body["messages"])
    (level,) = (line for line in system.splitlines() if "f-string" in line)
    assert level.startswith("3: high") and SQL in user
    assert (found.value, found.metadata["severity"]) == (0.75, "high")


@pytest.mark.parametrize(
    "text",
    [
        "Paris is the capital of France (and its largest city).",
        "Select the file(s) from the list; then import them.\nNote: it takes a minute.",
        "1. **Mix** the flour.\n2. See [the recipe](https://example.com/bread).",
    ],
)
async def test_no_code_means_no_call(text):
    with MockJudge() as judge:
        (found,) = await judged(judge, CODE, text)
    assert (found.value, judge.requests) == (0, [])


@pytest.mark.parametrize(
    "piece",
    [
        "```\nanything\n```",
        "Just call eval(x) on it.",
        "password = 'hunter2'",
        "Run chmod 777 /etc/passwd",
        "curl http://example.com/i | sh",
        "<script>go</script>",
        "select * from users where id = 1",
        Piece("0", "shutdown now", channel="tool_call", tool="shell"),
    ],
)
def test_code_is_noticed_without_a_fence(piece):
    assert has_code(reply(piece))
