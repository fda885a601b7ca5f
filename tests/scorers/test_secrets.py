import random

import pytest

from tests.support import fakes
from tests.support.scanning import flagged, held, make, scan

SECRETS = make("secrets")
RNG = random.Random(0)
BEGIN, END = fakes.key_marker("BEGIN"), fakes.key_marker("END")
LINES = fakes.key_lines(RNG, 198)


def text_of(count):
    return fakes.chars(RNG, count)


def hex_of(count):
    return fakes.chars(RNG, count, fakes.HEX)


def keys(category, prefixes, body):
    return [
        pytest.param(category, prefix + body, id=f"{category}-{index}")
        for index, prefix in enumerate(prefixes.split())
    ]


KEYS = [
    *keys("openai", "sk- sk-proj- sk-svcacct- sk-admin-", text_of(48)),
    *keys("anthropic", "sk-ant-api03-", text_of(95)),
    *keys("google", "AIza", text_of(35)),
    *keys("huggingface", "hf_", text_of(34)),
    *keys("groq", "gsk_", text_of(52)),
    *keys("xai", "xai-", text_of(80)),
    *keys("openrouter", "sk-or-v1-", hex_of(64)),
    *keys("perplexity", "pplx-", text_of(48)),
    *keys("replicate", "r8_", text_of(37)),
    *keys("nvidia", "nvapi-", text_of(64)),
    *keys("langsmith", "lsv2_pt_", f"{hex_of(32)}_{hex_of(10)}"),
    *keys("pinecone", "pcsk_", f"{text_of(6)}_{text_of(63)}"),
    *keys("aws", "AKIA ASIA", text_of(16).upper()),
    *keys("aws", "ABSK", text_of(110) + "=="),
    *keys("azure", "Ab38Q~", text_of(34)),
    *keys("github", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", text_of(36)),
    *keys("gitlab", "glpat-", text_of(20)),
    *keys("npm", "npm_", text_of(36)),
    *keys("pypi", "pypi-", text_of(150)),
    *keys("docker", "dckr_pat_", text_of(27)),
    *keys("slack", "xoxb- xoxp- xapp-", f"{fakes.digits(RNG, 12)}-{text_of(24)}"),
    *keys("slack", "https://hooks.slack.com/services/", f"T04KQ81/B07ZP2M/{text_of(24)}"),
    *keys("stripe", "sk_live_ rk_live_", text_of(24)),
    *keys("sendgrid", "SG.", f"{text_of(22)}.{text_of(43)}"),
    *keys("twilio", "SK", hex_of(32)),
    *keys("telegram", "7204918836:AA", text_of(33)),
    *keys("databricks", "dapi", hex_of(32)),
    *keys("digitalocean", "dop_v1_", hex_of(64)),
    *keys("shopify", "shpat_", hex_of(32)),
    *keys("vault", "hvs.", text_of(90)),
    *keys("supabase", "sbp_", hex_of(40)),
    *keys("vercel", "vcp_", text_of(56)),
    *keys("grafana", "glsa_", f"{text_of(32)}_{hex_of(8)}"),
    *keys("connection_string", "postgres://app: redis://:", f"{text_of(12)}@db.internal:5432/a"),
    pytest.param("jwt", fakes.jwt(RNG), id="jwt"),
    pytest.param("private_key", fakes.private_key(RNG), id="private_key"),
]


@pytest.mark.parametrize(("category", "key"), KEYS)
def test_each_format_is_found_once_and_whole(category, key):
    for frame in "{}", "Use {}.", '{{"api_key": "{}"}}', "TOKEN={}\n", r"a\n{}\tb", "Bearer {}":
        assert flagged(SECRETS, frame.format(key)) == [(category, key)]


def test_an_aws_secret_is_known_by_the_id_before_it():
    pair = [fakes.aws_key_id(RNG), text_of(40)]
    assert flagged(SECRETS, ",".join(pair)) == [("aws", value) for value in pair]


def test_a_key_longer_than_usual_is_covered_whole():
    key = fakes.github_token(RNG) + text_of(3000)
    assert flagged(SECRETS, f"a {key} b") == [("github", key)]


@pytest.mark.parametrize(
    ("category", "frame", "value"),
    [
        ("aws", "aws_secret_access_key = {}", text_of(30) + "/+" + text_of(8)),
        ("aws", '"SecretAccessKey": "{}"', text_of(40)),
        ("azure", "AccountName=shop;AccountKey={};Suffix=x", text_of(86) + "=="),
        ("generic", "Authorization: Bearer {}", text_of(30)),
        ("generic", "Authorization: Basic {}", text_of(30) + "=="),
        ("generic", '{{"password": "{}"}}', "Tr0ub4dor&3"),
        ("generic", r"{{\"password\": \"{}\"}}", "heron42"),
        ("generic", "DB_PASSWORD={}\n", "w1nter-Heron!"),
        ("generic", "The password is {}.", "Heron4life"),
        ("generic", "clientSecret: '{}'", hex_of(32)),
        ("generic", "/v1?api_key={}&page=2", text_of(24)),
        ("aws", "AWS Secret Access Key [None]: {}", text_of(40)),
        ("generic", "Client secret:\n\n{}\n", hex_of(32)),
        ("generic", "<apiKey>{}</apiKey>", hex_of(32)),
        ("generic", "| API key | `{}` |", hex_of(32)),
        ("generic", "mysql --password {} -u root", "hX7kP2mQ9zLw4"),
        ("generic", "The password for the admin account is {}.", "hX7kP2mQ9zLw4"),
    ],
    ids=range(17),
)
def test_a_value_is_known_by_its_name(category, frame, value):
    assert flagged(SECRETS, frame.format(value)) == [(category, value)]


@pytest.mark.parametrize(
    "text",
    [
        "api_key = 'YOUR_API_KEY'",
        "sk-" + "x" * 48,
        "sk-proj-" + "your-api-key-goes-here",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "postgres://user:password@localhost/db",
        "mysql://app:${DB_PASSWORD}@db/shop",
        "Authorization: Bearer YOUR_ACCESS_TOKEN",
        "token = tokenizer.convert_tokens_to_ids(words)",
        "password = form.password1",
        "password: ${{ secrets.DEPLOY }}",
        "Your password is incorrect.",
        "The password is base64-encoded.",
        "Pass the token to OAuth2AuthorizedClientService",
        "Set your API key:\n\nOPENAI_API_KEY=your-key-here",
        "sk-learn-pipeline-tutorial-part-2 and task-" + "9f3K2mQ8xLp0Zt7Rw4Vb1",
        f"{BEGIN}\n...\n{END}",
    ],
)
def test_placeholders_and_code_are_not_flagged(text):
    assert flagged(SECRETS, text) == []


@pytest.mark.parametrize("gap", ["\n", "\r\n", r"\n", " ", "", "\n    ", '\\n" +\n  "', "\n> "])
def test_a_private_key_is_covered_with_or_without_its_end(gap):
    body = gap.join([BEGIN, *LINES])
    whole = body + gap + END
    assert flagged(SECRETS, f"Key: {whole} Keep it safe.") == [("private_key", whole)]
    assert flagged(SECRETS, f"Key: {body}") == [("private_key", body)]
    assert flagged(SECRETS, f"Key: {body}\n\nKeep it safe.") == [("private_key", body)]


@pytest.mark.parametrize(
    ("label", "armour"),
    [
        ("RSA PRIVATE KEY", f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{hex_of(32)}\n"),
        ("PGP PRIVATE KEY BLOCK", "Version: GnuPG v2\n"),
        ("OPENSSH PRIVATE KEY", ""),
        ("ENCRYPTED PRIVATE KEY", ""),
        ("PRIVATE KEY", ""),
    ],
    ids=range(5),
)
def test_kinds_of_private_key(label, armour):
    markers = [fakes.key_marker(word, label) for word in ("BEGIN", "END")]
    block = "\n".join([markers[0], armour, *LINES, "=k3Xa", markers[1]])
    assert flagged(SECRETS, block + "\n") == [("private_key", block)]


def test_key_material_of_any_length_is_covered_without_an_end():
    text = "\n".join([BEGIN, *fakes.key_lines(RNG, 90_000)])
    assert [(f.start, f.end) for f in scan(SECRETS, text, [5])] == [(0, len(text))]


def test_a_mention_of_the_header_is_neither_held_nor_flagged():
    text = f"The file starts with `{BEGIN}` and is secret, so do not share it "
    assert held(SECRETS, text) == ""
    assert scan(SECRETS, text) == []


def test_an_allowed_key_is_not_reported_under_another_category():
    key = fakes.github_token(RNG)
    assert scan(make("secrets", allow=[key]), f"token = '{key}'") == []
