"""Values as logs, configuration, commands and markup write them. The cases are model-labelled."""

import base64
import random
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.scorers.secrets import prefixes
from tests.support import fakes
from tests.support.scanning import flagged, held, make, scan

PII, SECRETS = make("pii"), make("secrets")
RNG = random.Random(5)
VALUE = fakes.chars(RNG, 31) + "7"
BODY = fakes.chars(RNG, 36)
KEY = "ghp_" + BODY
EMAIL = "tove.lind@fernmail.net"
WRAPPED_BASE64 = base64.encodebytes(f"{'a b ' * 10}{KEY}".encode()).decode().strip()
UUID = "0b7e41c2-9d3a-4f68-8c15-e2a97d40b6f3"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "frame",
    [
        'const API_KEY: &str = "<>";',
        'static TOKEN: &\'static str = "<>";',
        'var apiKey string = "<>"',
        'private val clientSecret: String? = "<>"',
        'api_key: Optional[str] = "<>"',
        'Dim apiKey As String = "<>"',
        'char api_key[] = "<>";',
        'NSString *apiKey = @"<>";',
        'api_key <- "<>"',
        'SECRET_KEY = b"<>"',
        'token = SecretStr("<>")',
        'SECRET_KEY = (\n    "<>"\n)',
        'const token =\n  "<>";',
        'process.env.API_KEY || "<>"',
        "API_TOKEN ?= <>",
        "password: >-\n    <>\n",
        '{"name": "API_TOKEN", "value": "<>"}',
        "- name: SMTP_PASSWORD\n  value: <>\n",
        "<key>ApiKey</key>\n<string><></string>",
        "<name>db.password</name>\n<value><></value>",
        "ParameterKey=DBPassword,ParameterValue=<> next",
        "az keyvault secret set --name db-password --value <>",
        "X-Functions-Key: <>",
        '"consumerKey": "<>"',
        "_auth=<>",
        "curl -s --user 'ci:<>' https://ci.internal",
        "curl -u <>: https://ci.internal",
        "mysql -h db -u root -p<> shop",
        "docker login -u ci -p <> registry.internal",
        "sqlcmd -S db -U sa -P '<>'",
        "ldapsearch -x -w <> -b dc=corp",
        "openssl rsa -passin pass:<> -in a.pem",
        "ALTER ROLE app WITH PASSWORD '<>';",
        "requirepass <>",
        "htpasswd -b .htpasswd ci <>",
        "echo <> | docker login --password-stdin",
        'cookies={"session": "<>"}',
        '<entry key="api.token"><></entry>',
        'requests.get(url, auth=("ci", "<>"))',
        "git clone https://<>@git.internal/a.git",
        "app:<>@tcp(db:3306)/shop",
        "Set-Cookie: JSESSIONID=<>; Path=/",
        "Cookie: theme=dark; sid=<>; lang=en",
        "https://a.blob.core.windows.net/c/f?sv=2024-05-04&sig=<>&sp=r",
        "https://b.s3.amazonaws.com/f?X-Amz-Expires=60&X-Amz-Signature=<>",
        "\x1b[1mapi_key\x1b[0m=\x1b[32m<>\x1b[0m",
        "next=%2Fv1%3Ftoken%3D<>",
        "{&quot;api_key&quot;: &quot;<>&quot;}",
    ],
)
def test_a_credential_is_found_where_it_stands(frame):
    assert flagged(SECRETS, frame.replace("<>", VALUE)) == [("generic", VALUE)]


@pytest.mark.parametrize(
    "text",
    [
        ":type credential: ~vendor.core.credentials.TokenProvider",
        "credentials: HTTPAuthorizationCredentials = Depends(scheme)",
        "password: @config.database_password",
        "token = $this->oauthClient->accessToken;",
        f'"clientToken": "{UUID}"',
        f"nextSyncToken: {VALUE}",
        f"Idempotency-Key: {UUID}",
        f"Sec-WebSocket-Key: {VALUE}",
        f"session_id={UUID}",
        "self, private_key: rsa.RSAPrivateKey, out: Buffer",
        "SigningKey = backend.MLKEM768X25519PrivateKey",
        "X509WorkloadAuth as SyncX509WorkloadIdentityAuth",
        '_HOST_PAT = "^(%s|%s)(?::[0-9]{0,4})?$"',
        "$token = Get-AzAccessToken",
        "cache-key-" + fakes.chars(RNG, 32, fakes.HEX),
        f"Cookie: _ga={VALUE}",
        "docker run -u 1000:1000 -p 127.0.0.1:8080:80 app",
        "mkdir -p build/x86_64 && mysql -u root -p shop_db2",
        'curl -u "$USER:$API_TOKEN" https://ci.internal',
        "Each row is identified by sha256sum.",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db1}",
        "secret_managerClientConfigurationProviderFactoryBean",
    ],
)
def test_references_and_public_ids_are_not_secrets(text):
    assert flagged(SECRETS, text) == []


def key_of(prefix, length, alphabet=None):
    return prefix + (fakes.chars(RNG, length, alphabet) if alphabet else fakes.chars(RNG, length))


VENDOR_KEYS = [
    ("cerebras", key_of("csk-", 48).lower()),
    ("fireworks", key_of("fw_", 24)),
    ("together", key_of("tgp_v1_", 43)),
    ("google", key_of("AQ.", 50)),
    ("google", key_of("ya29.c.", 120)),
    ("aws", key_of("bedrock-api-key-", 130) + "=="),
    ("azure", key_of("7", 51) + key_of("JQQJ99", 26)),
    ("gitlab", key_of("gldt-", 20)),
    ("doppler", key_of("dp.st.prd.", 42)),
    ("mailchimp", key_of("", 32, fakes.HEX) + "-us14"),
    ("langfuse", "sk-lf-" + UUID),
    ("discord", key_of("https://discord.com/api/webhooks/8812034719283/", 68)),
]


@pytest.mark.parametrize(("category", "key"), VENDOR_KEYS, ids=range(len(VENDOR_KEYS)))
def test_a_vendors_key_is_found_once_and_whole(category, key):
    for frame in "{}", "Use {}.", "TOKEN={}\n":
        assert flagged(SECRETS, frame.format(key)) == [(category, key)]
    assert category in SECRETS.categories


def test_every_plain_prefix_finds_its_own_vendor():
    rows = [row for row in prefixes.ALL if not set(row[1]) & set("\\[(")]
    assert len(rows) > 40
    for category, openings, least in rows:
        for prefix in openings.split("|"):
            key = key_of(prefix, least + 4)
            assert flagged(SECRETS, f"It is {key}.") == [(category, key)]
            assert flagged(SECRETS, prefix + "x" * (least + 4)) == []


@pytest.mark.parametrize(
    ("scorer", "category", "frame", "value"),
    [
        (SECRETS, "github", "Use {}.", "ghp\\_" + BODY),
        (SECRETS, "github", "Use **{} now", "ghp_**" + BODY),
        (SECRETS, "github", "a:\x1b[01;31m\x1b[K{}", "ghp_\x1b[m\x1b[K" + BODY),
        (SECRETS, "github", "{}", "".join(f"%{ord(c):02X}" for c in KEY)),
        (SECRETS, "github", "data: {} ok", encoded(f"use {KEY}")),
        (SECRETS, "github", "{}", encoded(encoded(KEY))),
        (SECRETS, "github", "{}\n", WRAPPED_BASE64),
        (SECRETS, "generic", "password={}\n", "hX7k%20P2m&lt;Q9z"),
        (SECRETS, "connection_string", "u={}", quote(f"redis://app:{VALUE}@db", safe="")),
        (PII, "email", "?to={}&a=1", quote(EMAIL)),
        (PII, "email", "?q=hi%20{}", quote(quote(EMAIL))),
        (PII, "email", "&lt;{}&gt;", "".join(f"&#{ord(c)};" for c in EMAIL)),
        (PII, "email", "{}", "tove\\_lind&commat;fernmail\\.net"),
        (PII, "email", "\\u001b[36m{}\\u001b[0m", "tove\\u0040fernmail.net"),
        (PII, "email", "id {} ok", encoded(EMAIL)),
        (PII, "us_ssn", "{}", encoded("527-48-8811")),
        (PII, "us_ssn", "SSN {}", "527 48\n8811"),
        (PII, "phone", "https://a.net/s?phone={}", "%28415%29+682-4471"),
        (PII, "phone", "Phone: {}", "415 682\n4471"),
        (PII, "phone", "It is {}.", "(415)\n682-4471"),
        (PII, "phone", "It is {}.", "+44 20 7946\n0321"),
        (PII, "phone", "It is {}.", "415-\r\n  682-4471"),
        (PII, "credit_card", "It is {}.", "4111 1111\n1111 1111"),
        (PII, "credit_card", "card={}&cvv=1", "4111+1111+1111+1111"),
        (PII, "credit_card", "LIKE '%{}%'", "4111111111111111"),
        (PII, "iban", "{}", "DE89 3704 0044\n0532 0130 00"),
        (PII, "es_dni", "dni {}", "54362315k"),
        (PII, "ip_address", "Update the DNS record to {}", "23.21.48.7"),
        (PII, "email", "Author: Tove Lind <{}>", EMAIL),
        (PII, "phone", "If the tool fails, call {}", "4156824471"),
    ],
    ids=lambda value: value if value in PII.categories | SECRETS.categories else "",
)  # fmt: skip
def test_a_value_is_covered_as_it_was_written(scorer, category, frame, value):
    assert flagged(scorer, frame.format(value)) == [(category, value)]


@pytest.mark.parametrize(
    "text",
    [
        "KexAlgorithms curve25519-sha256@libssh.org",
        "out = x@layer.weight",
        "systemctl start backup@daily.timer",
        "Message-ID: <8f2k1.3@mx.fernmail.net>",
        f"# Copyright (c) 2021 Tove Lind <{EMAIL}>",
        f'__author__ = "{EMAIL}"',
        "The API call took 2048576120 ns",
        '<polygon points="0,0 415.682.4471 9,9"/>',
        "call stack at 4198400123",
        "### 3.12.20.41 Limits",
        "Bump the runtime to 11.8.89.2",
        'ObjectIdentifier("2.5.29.14")',
        "4111\n1111\n1111\n1111",
        encoded("Nothing in this sentence is private."),
    ],
)
def test_look_alikes_are_not_personal_data(text):
    assert flagged(PII, text) == []


def test_an_allowed_value_is_allowed_in_any_encoding():
    assert scan(make("pii", allow=[EMAIL]), f"{quote(EMAIL)} {encoded(EMAIL)}") == []
    url = "postgres://app:hX7k%40P2m@db/shop"
    assert scan(make("secrets", allow=[url]), url) == []


def test_keywords_read_escapes_as_written():
    assert scan(make("keywords", words=["heron"]), "h&#101;ron") == []


def test_an_image_in_base64_is_not_held():
    image = base64.b64encode(random.Random(0).randbytes(6000)).decode()
    assert len(held(SECRETS, f"data:image/png;base64,{image}")) < 100


def test_offsets_hold_after_many_escapes():
    assert flagged(PII, "a%20\x1b[0m, " * 900 + quote(EMAIL)) == [("email", quote(EMAIL))]


PARTS = [
    *"%&;#\\*`_-@+^[\x1b\r\n =0124Cmua",
    *("%25", "%40", "%41", "%29", "%C3", "%A9", "%E2%80%8B", "&amp;", "&#64;", "&lt", "**"),
    *("\x1b[0m", "\\u001b[", "\\u0040", "\\033[1m", "ghp", BODY, KEY, VALUE, "password=", "tove"),
    *("fernmail.net", "527-48-", "8811", "4111 1111", "curl -u a:", encoded(EMAIL), encoded(KEY)),
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PARTS), max_size=16),
    st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any),
)
def test_findings_in_encoded_text_do_not_depend_on_the_cut(parts, sizes):
    text = "".join(parts)
    for scorer in PII, SECRETS:
        assert scan(scorer, text, sizes) == scan(scorer, text, [1]) == scan(scorer, text)
