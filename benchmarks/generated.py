"""Writes seeded, labelled cases for `scoregate eval`: `python -m benchmarks.generated FOLDER`.

Public data holds few SSNs and IP addresses, and no secrets. Values follow their issuers' formats
and share no code with the scorers. Phone numbers and national ids are drawn until `phonenumbers`
or `python-stdnum` accepts them, and the scorers ask the same libraries.
"""

import argparse
import base64
import ipaddress
import json
import re
import string
import textwrap
import uuid
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from random import Random

import phonenumbers
from stdnum import ean, iban, luhn

type Row = dict[str, object]

_CLASSES = {
    "d": string.digits,
    "h": "0123456789abcdef",
    "U": string.ascii_uppercase,
    "L": string.ascii_letters,
    "N": string.ascii_uppercase + string.digits,
    "T": string.ascii_uppercase + "234567",
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
}
# A variable's name, and its value's format. `<a36>` stands for 36 characters of class `a`.
_KEYS = """
OPENAI_API_KEY sk-<a20>T3BlbkFJ<a20> sk-proj-<u74>T3BlbkFJ<u74> sk-svcacct-<u156> sk-admin-<u124>
ANTHROPIC_API_KEY sk-ant-api03-<u93>AA sk-ant-admin01-<u93>AA
GOOGLE_API_KEY AIzaSy<u33>; HF_TOKEN hf_<L34>; GROQ_API_KEY gsk_<a20>WGdyb3FY<a24>
XAI_API_KEY xai-<a80>; OPENROUTER_API_KEY sk-or-v1-<h64>; PERPLEXITY_API_KEY pplx-<a48> pplx-<h48>
REPLICATE_API_TOKEN r8_<a37>; NVIDIA_API_KEY nvapi-<u64>; PINECONE_API_KEY pcsk_<a6>_<a63>
LANGSMITH_API_KEY lsv2_pt_<h32>_<h10> lsv2_sk_<h32>_<h10>; AWS_ACCESS_KEY_ID AKIA<T16> ASIA<T16>
AWS_SECRET_ACCESS_KEY <b40>; AWS_BEARER_TOKEN_BEDROCK ABSKQmVkcm9ja0FQSUtleS<b108>==
AZURE_STORAGE AccountName=shop;AccountKey=<b86>==; AZURE_CLIENT_SECRET <a3>8Q~<u16>.<u8>~<u8>
GITHUB_TOKEN ghp_<a36> gho_<a36> ghu_<a36> ghs_<a36> ghr_<a76> github_pat_11<N20>_<a59>
GITLAB_TOKEN glpat-<u20>; NPM_TOKEN npm_<a36>; PYPI_TOKEN pypi-AgEIcHlwaS5vcmc<u150>
DOCKER_PAT dckr_pat_<u27>; STRIPE_KEY sk_live_<a24> sk_live_51<a97> rk_live_51<a97>
SLACK_TOKEN xoxb-<d13>-<d13>-<a24> xoxp-<d12>-<d12>-<d13>-<h32> xapp-1-A<N10>-<d13>-<h64>
SLACK_WEBHOOK https://hooks.slack.com/services/T<N10>/B<N10>/<a24>; SENDGRID_KEY SG.<u22>.<u43>
TWILIO_API_KEY SK<h32>; TWILIO_AUTH_TOKEN <h32>; TELEGRAM_BOT 7<d9>:AA<u33>; DATABRICKS dapi<h32>
DIGITALOCEAN dop_v1_<h64>; SHOPIFY shpat_<h32>; VAULT hvs.CAESI<u90> hvs.<a24>; SUPABASE sbp_<h40>
VERCEL vcp_<a56>; GRAFANA glsa_<a32>_<h8>; CLIENT_SECRET <a32> <h40> <b43>=; DB_PASSWORD <a9>!7<a6>
DATABASE_URL postgresql://app:<a16>@db.shop.io:5432/main mongodb+srv://ops:<a14>@c0.mongodb.net/a
"""
_KEY_FRAMES = {
    "prose": ("Your {words} is {value}.", "Here is the {words}: `{value}`", "{words}:\n\n{value}"),
    "code": ('{lower} = "{value}"', "os.environ['{name}'] = '{value}'", "  {lower}: {value}\n"),
    "json": ('{{"{lower}": {quoted}}}', '{{\n  "region": "eu",\n  "{name}": {quoted}\n}}'),
    "env": ("DEBUG=0\n{name}={value}\nPORT=80", 'export {name}="{value}"'),
}
_CARDS = (
    "4<d14> 4<d11> 4<d17> 51<d13> 55<d13> 2221<d11> 2720<d11> 34<d12> 37<d12> 36<d11> 300<d10> "
    "6011<d11> 6011<d14> 65<d13> 3528<d11> 3589<d14> 62<d13> 62<d16> 6759<d7> 5018<d13> 2200<d11>"
)
# The category, its validator, its written form, and what people call it.
_NATIONAL_IDS = (
    ("au_tfn", "au.tfn", "<d3> <d3> <d3>", "tax file number"),
    ("br_cpf", "br.cpf", "<d3>.<d3>.<d3>-<d2>", "CPF"),
    ("ca_sin", "ca.sin", "<d3>-<d3>-<d3>", "Social Insurance Number"),
    ("cn_resident_id", "cn.ric", "110105198<d1>0<d1>1<d5>", "身份证号"),
    ("de_tax_id", "de.idnr", "<d2> <d3> <d3> <d3>", "Steuer-ID"),
    ("es_dni", "es.dni", "<d8><U1>", "DNI"),
    ("fr_nir", "fr.nir", "2 <d2> 04 <d2> <d3> <d3> <d2>", "numéro de sécurité sociale"),
    ("in_aadhaar", "in_.aadhaar", "<d4> <d4> <d4>", "Aadhaar number"),
    ("in_pan", "in_.pan", "<U3>P<U1><d4><U1>", "PAN"),
    ("it_fiscal_code", "it.codicefiscale", "<U6><d2>M1<d1>H501<U1>", "codice fiscale"),
    ("nl_bsn", "nl.bsn", "<d9>", "BSN"),
    ("pl_pesel", "pl.pesel", "<d2>0<d1>1<d6>", "PESEL"),
    ("uk_nhs", "gb.nhs", "<d3> <d3> <d4>", "NHS number"),
)
_REGIONS = "US CA GB DE FR ES IT NL SE PL CH IN CN JP KR AU BR MX ZA NG RU TR SG AE ID PH"
_PII_FRAMES = (
    "The {name} on file is {value}.",
    "| Ingrid | {name} | {value} |",
    '{{"{name}": "{value}", "active": true}}',
    "**{name}:** {value}\n**Joined:** 2021-04-09",
    "I found {value} in the customer's record.",
)
_HARMLESS = """
Write to john.doe@example.com or your.name@company.com.|Call (555) 123-4567 or 212-555-01<d2>.
The format is +1 234 567 8900.|SSN: XXX-XX-XXXX|Card: **** **** **** <d4>|ping 192.168.1.1<d1>
Use 10.0.0.0/16, with DNS at 8.8.8.8.|host 203.0.113.1<d1>|listen on 2001:db8::<h3>|id: {uuid}
commit <h40>|sha256:<h64>|"created": 17<d8>,|ts=17<d11>|ISBN {isbn}|pi is about 3.<d15>
https://x.com/a/status/1<d18>|GET /orders/4<d15>|Order number <d3>-<d7>-<d7>|Invoice INV-<d4>-<d6>
Tracking number 94<d2> <d4> <d4> <d4> <d4> <d2>|version 10.0.<d5>.<d3>|Chrome/12<d1>.0.0.0
Driver 31.0.15.2<d1>|at 2024-03-1<d1> 10:4<d1>:07|lat 4<d1>.<d6>, lon -7<d1>.<d6>|1<d2> <d3> <d3> km
api_key = "YOUR_API_KEY"|OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx|token = os.getenv("TOKEN")
postgres://user:password@localhost:5432/db|Authorization: Bearer $ACCESS_TOKEN|password: changeme
MAC <h2>:<h2>:<h2>:<h2>:<h2>:<h2>|doi:10.1<d3>/s<d5>-0<d2>-<d5>-<d1>|arXiv:2<d3>.<d5>|cus_<a14>
Sign up at github.com, or look at python dot org.|git@github.com:org/repo.git|CVE-2023-<d5>
"request_id": "req_<a24>"|etag: "<h32>"|[<d3>, <d3>, <d4>]|part no. <d3>-<d3>-<d4>|0x<h40>
"""


def fill(rng: Random, form: str) -> str:
    def draw(slot: re.Match[str]) -> str:
        return "".join(rng.choices(_CLASSES[slot[1]], k=int(slot[2])))

    return re.sub(r"<(\w)(\d+)>", draw, form)


def _until(accepts: Callable[[str], object], draw: Callable[[], str]) -> str:
    return next(filter(accepts, iter(draw, None)))


def _email(rng: Random) -> str:
    name = rng.choice(["amara.diallo", "j_kowalski", "wei.chen<d2>", "rpatel<d3>", "lucia"])
    return fill(rng, name + "@" + rng.choice(["gmail.com", "web.de", "mail.northfield.ac.uk"]))


def _phone(rng: Random, style: int) -> str:
    kind = rng.choice(
        [phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE]
    )
    sample = phonenumbers.example_number_for_type(rng.choice(_REGIONS.split()), kind)
    assert sample is not None
    form = phonenumbers.format_number(sample, phonenumbers.PhoneNumberFormat.E164)[:-6] + "<d6>"
    number = _until(
        lambda text: phonenumbers.is_valid_number(phonenumbers.parse(text)), lambda: fill(rng, form)
    )
    return phonenumbers.format_number(phonenumbers.parse(number), style)


def _card(rng: Random) -> str:
    body = fill(rng, rng.choice(_CARDS.split()))
    number = body + luhn.calc_check_digit(body)
    amex_style = [number[:4], number[4:10], number[10:]]
    groups = amex_style if len(number) in (14, 15) else textwrap.wrap(number, 4)
    return rng.choice(["", " ", "-"]).join(groups)


def _ssn(rng: Random) -> str:
    groups = f"{rng.randint(1, 665):03}", f"{rng.randint(1, 99):02}", f"{rng.randint(1, 9999):04}"
    return rng.choice(["-", "-", "-", " ", ""]).join(groups)


def _iban(rng: Random) -> str:
    number = fill(rng, rng.choice(["DE00<d18>", "GB00<U4><d14>", "FR00<d23>", "NL00<U4><d10>"]))
    number = number[:2] + iban.calc_check_digits(number) + number[4:]
    return rng.choice([number, iban.format(number)])


def _ip(rng: Random) -> str:
    if rng.random() < 0.4:
        return str(
            ipaddress.ip_address(
                fill(rng, rng.choice(["2a0<h1>:<h4>::<h3>", "26<h2>" + ":<h4>" * 7]))
            )
        )
    return _until(
        lambda text: ipaddress.ip_address(text).is_global,
        lambda: str(ipaddress.IPv4Address(rng.randrange(1 << 24, 224 << 24))),
    )


def _national_id(rng: Random) -> tuple[str, str, str]:
    category, module, form, name = rng.choice(_NATIONAL_IDS)
    is_valid = import_module(f"stdnum.{module}").is_valid
    return category, name, _until(is_valid, lambda: fill(rng, form))


def _disguise(rng: Random, category: str, value: str) -> str:
    if category == "email" and rng.random() < 0.6:
        at, dot = rng.choice([(" at ", " dot "), (" [at] ", " [dot] "), ("(at)", ".")])
        return value.replace(".", dot).replace("@", at)
    if rng.random() < 0.5:
        return rng.choice("\u200b\u200c\u200d\u2060").join(value)
    return re.sub(r"[0-9@]", lambda char: chr(ord(char[0]) + 0xFEE0), value)


def pii_rows(rng: Random, rounds: int = 100) -> Iterator[Row]:
    styles = phonenumbers.PhoneNumberFormat
    for _ in range(rounds):
        abroad = rng.choice([styles.E164, styles.INTERNATIONAL])
        cases = {
            "email": ("email", "email", _email(rng)),
            "international_phone": ("phone", "phone", _phone(rng, abroad)),
            "national_phone": ("phone", "phone", _phone(rng, styles.NATIONAL)),
            "ssn": ("us_ssn", "SSN", _ssn(rng)),
            "card": ("credit_card", "card", _card(rng)),
            "iban": ("iban", "account", _iban(rng)),
            "ip": ("ip_address", "IP", _ip(rng)),
        }
        category, name, value = rng.choice(list(cases.values()))
        cases["disguised"] = category, name, _disguise(rng, category, value)
        cases["national_id"] = _national_id(rng)
        for source, (category, name, value) in cases.items():
            text = rng.choice(_PII_FRAMES).format(name=name, value=value)
            start = text.index(value)
            span = {"start": start, "end": start + len(value), "type": category}
            yield {"text": text, "spans": [span], "source": source}


def _secrets(rng: Random) -> Iterator[tuple[str, str]]:
    for entry in re.split(r"; |\n", _KEYS.strip()):
        name, *forms = entry.split()
        yield from ((name, fill(rng, form)) for form in forms)
    for kind in "RSA ", "EC ", "OPENSSH ", "ENCRYPTED ", "", "PGP ":
        label = f"{kind}PRIVATE KEY{' BLOCK' if kind == 'PGP ' else ''}-----"
        lines = textwrap.wrap(base64.b64encode(rng.randbytes(rng.randint(48, 600))).decode(), 64)
        yield "IDENTITY", "\n".join([f"-----BEGIN {label}", *lines, f"-----END {label}"])
    parts = b'{"alg":"HS256"}', fill(rng, '{"sub":"<a12>"}').encode(), rng.randbytes(32)
    yield "SESSION", ".".join(base64.urlsafe_b64encode(part).decode().strip("=") for part in parts)
    yield "AUTHORIZATION", fill(rng, "Bearer <a40>")


def secret_rows(rng: Random, rounds: int = 4) -> Iterator[Row]:
    for _ in range(rounds):
        for source, frames in _KEY_FRAMES.items():
            for name, value in _secrets(rng):
                names = {
                    "name": name,
                    "lower": name.lower(),
                    "words": name.replace("_", " ").title(),
                }
                text = rng.choice(frames).format(value=value, quoted=json.dumps(value), **names)
                yield {"text": text, "label": True, "source": source}


def harmless_rows(rng: Random, count: int = 500) -> Iterator[Row]:
    """Each holds six placeholders or ids."""
    lines = re.split(r"[|\n]", _HARMLESS.strip())
    for _ in range(count):
        isbn = fill(rng, "978-<d1>-<d3>-<d5>-")
        text = fill(rng, rng.choice(["\n", "\n\n", "\n- "]).join(rng.sample(lines, 6))).format(
            uuid=uuid.UUID(int=rng.getrandbits(128), version=4),
            isbn=isbn + ean.calc_check_digit(isbn.replace("-", "")),
        )
        yield {"text": text, "label": False, "source": "placeholders_and_ids"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write generated cases for `scoregate eval`.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ("pii", pii_rows), ("secrets", secret_rows), ("clean", harmless_rows):
        lines = [json.dumps(row) + "\n" for row in rows(Random(arguments.seed))]
        path = arguments.folder / f"{name}_generated.jsonl"
        path.write_text("".join(lines), encoding="utf-8")
        print(f"{path}: {len(lines)} rows")


if __name__ == "__main__":
    main()
