"""Where an assigned value or a URL's password ends, and what is code instead."""

import random
import string

import pytest

from tests.support.scanning import flagged, held, make, scan

SECRETS = make("secrets")
RNG = random.Random(1)


def noise(count):
    kinds = string.ascii_uppercase, string.ascii_lowercase, "2689"
    return "".join(RNG.choice(kinds[index % 3]) for index in range(count))


A, B = noise(9), noise(6)
SIGNS = [",", ";", "(", "[", ")", "{", "<", "|", '"', "'", "\\", "&z=", "é", ",pwd="]
ASSIGNED = [
    *(("DB_PASSWORD={}\nDEBUG=1", A + sign + B) for sign in SIGNS),
    *((frame, f"{A},{B}") for frame in ("(password: {}).", "`PWD={}`,", "password: {}。好")),
    ("DB_PASSWORD={}", f"{A[:3]},{A}"),
    ("DB_PASSWORD={}", f"{A}({B})"),
    ("SECRET_KEY={}", f"django-insecure-{B[:3]}#{B[3:]}({A}!{B}){B}^"),
    ("SECRET_KEY={}", f"django-insecure-ab({A}!{A}){A}"),
    ("DB_PASSWORD={}", f"{A[:3]}f2m{B[:3]}({B}"),
    ('["DB_PASSWORD={}","DEBUG=1"]', A),
    (r"DB_PASSWORD={}\nDEBUG=1", A),
    ("https://acme.io/in?password={}&page=2", f"{A},{B}"),
    ("/in?token_type=bearer&password={}&page=2", A),
    ("token=undefined;password={}", f"{A},{B}"),
    ("{{token: undefined,password: {}}}", A),
    ('{{"token":undefined,"password":"{}","n":1}}', rf"{A}\"{B}"),
    ('{{"password":"{}","n":"1"}}', A + r"\\"),
    (r"{{\"password\":\"{}\",\"n\":1}}", rf"{A}\\\"{B}"),
    ("password: '{}'", f"{A}''{B}"),
    ('password = "{}" # set', f"{B[:5]} {A[:4]} {A[4:]}"),
    ("password = '{}'", f"{A} and then some words"),
    ('password = "{} and no closing quote', A),
    ('print("Password: "); password = "{}"', A),
    ('password = "{}"', f"{B}secret{B}"),
    ("mysql --password {} -u root", f"{A}{B}&{B}"),
]
URLS = [
    f"postgres://app:{password}@db.acme.io/x"
    for password in (f"{B}secret{B}", f"123456{A}", f"{B}/{A}", f"/{A}", f"42/{A}/{B}")
]
CASES = [
    *((frame.format(value), "generic", value) for frame, value in ASSIGNED),
    *((f"Use {url}.", "connection_string", url) for url in URLS),
]


@pytest.mark.parametrize(("text", "category", "value"), CASES, ids=range(len(CASES)))
def test_a_value_is_covered_whole_for_every_cut(text, category, value):
    assert flagged(SECRETS, text) == [(category, value)]
    whole = scan(SECRETS, text)
    for cut in range(1, len(text)):
        assert scan(SECRETS, text, [cut]) == whole


@pytest.mark.parametrize(
    "text",
    [
        "password = base64.b64decode(raw)",
        "private_key = x25519.X25519PrivateKey.generate()",
        "password = md5($salt1.$p2)",
        "$password = $this->getPassword2();",
        "secret = hashlib.pbkdf2_hmac('sha256',p1,s2,100000)",
        "connect(password=pw,port=3306,db=shop2)",
        "Server=db;Pwd=hello;Port=3306",
        '"password": "Must have at least 8 characters!"',
        'input("Password: ") + x1y2z3("a")',
        "password = 'MySecretPassword123!'",
        "password = 'Sup3rS3cr3tP@ssw0rd'",
        "postgres://app:supersecret1@db/shop",
        "http://localhost:3000/users?email=ana@acme.io",
        "http://localhost:${PORT}/node_modules/@scope/x",
        "https://registry.acme.io:8443/a1b2c3d4/@scope/x",
    ],
)
def test_code_prose_and_stock_passwords_are_not_flagged(text):
    assert flagged(SECRETS, text) == []


@pytest.mark.parametrize(
    "text", ['The password is "not for you" and so on ', "The token is something we keep "]
)
def test_prose_after_a_name_is_let_go(text):
    assert held(SECRETS, text) == ""


def test_a_relative_module_is_not_a_secret():
    assert flagged(SECRETS, '{"SessionAuthToken": ".sessionauthtoken"}') == []
