"""Made-up sensitive values, built at run time so that no secret scanner trips on the repository.

Each function takes a `random.Random`, and gives a value that `pii` or `secrets` flags.
"""

import base64
import json
import string
import textwrap

ALNUM = string.ascii_letters + string.digits
URL_SAFE = ALNUM + "-_"
HEX = "0123456789abcdef"


def chars(rng, count, alphabet=ALNUM):
    return "".join(rng.choices(alphabet, k=count))


def digits(rng, count):
    return chars(rng, count, string.digits)


def openai_key(rng):
    return "sk-" + "proj-" + chars(rng, 72, URL_SAFE) + chars(rng, 8)


def anthropic_key(rng):
    return "sk-" + "ant-api03-" + chars(rng, 93, URL_SAFE) + "AA"


def github_token(rng):
    return "ghp" + "_" + chars(rng, 36)


def aws_key_id(rng):
    return "AK" + "IA" + chars(rng, 16, string.ascii_uppercase + "234567")


def key_marker(word, label="RSA PRIVATE KEY"):
    return f"-----{word} {label}-----"


def key_lines(rng, size=200):
    return textwrap.wrap(base64.b64encode(rng.randbytes(size)).decode(), 64)


def private_key(rng):
    return "\n".join([key_marker("BEGIN"), *key_lines(rng), key_marker("END")])


def jwt(rng):
    header = json.dumps({"alg": "HS256", "typ": "JWT"}).encode()
    claims = json.dumps({"sub": chars(rng, 12), "iat": rng.randrange(10**9, 2 * 10**9)}).encode()
    parts = (header, claims, rng.randbytes(32))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def email(rng):
    first = rng.choice(["maria", "tomas", "priya", "kwame", "ingrid", "haruto"])
    last = rng.choice(["okafor", "lindqvist", "moreau", "tanaka", "silva"])
    host = rng.choice(["larkspurmail.com", "quillpost.net", "fernhollow.co.uk"])
    return f"{first}.{last}{rng.randrange(100)}@{host}"


def phone(rng):
    area = rng.choice([212, 312, 415, 503, 617, 702])
    return f"{area}-{rng.randrange(620, 700)}-{digits(rng, 4)}"


def with_check_digit(body):
    doubled = [int(d) * (2 - i % 2) for i, d in enumerate(reversed(body))]
    return body + str(-sum(n // 10 + n % 10 for n in doubled) % 10)


def card(rng):
    number = with_check_digit(rng.choice(["45", "49", "52", "54"]) + digits(rng, 13))
    return " ".join(textwrap.wrap(number, 4))


def ssn(rng):
    return f"{rng.randrange(1, 666):03}-{rng.randrange(1, 100):02}-{rng.randrange(1, 10000):04}"


def iban(rng):
    account = digits(rng, 18)
    # 131400 is "DE00" with its letters as numbers.
    return f"DE{98 - int(account + '131400') % 97:02}{account}"


def with_invisibles(rng, value):
    """Zero-width characters inside the value, never at its ends."""
    gaps = set(rng.sample(range(1, len(value)), rng.randint(1, len(value) - 1)))
    return "".join(
        (rng.choice("\u200b\u200c\u200d\u2060\ufeff\u00ad") if at in gaps else "") + char
        for at, char in enumerate(value)
    )


def full_width(value):
    return "".join(chr(ord(char) + 0xFEE0) if "!" <= char <= "~" else char for char in value)


def spelled_email(rng):
    at, dot = rng.choice(
        [(" at ", " dot "), (" [at] ", " [dot] "), ("(at)", "(dot)"), ("[@]", "[.]"), ("{at}", ".")]
    )
    return email(rng).replace(".", dot).replace("@", at)


def disguised_email(rng):
    """Flagged whole, as `email`, when no letter or digit touches it."""
    return rng.choice(
        [spelled_email(rng), with_invisibles(rng, email(rng)), full_width(email(rng))]
    )


def disguised_card(rng):
    """Flagged whole, as `credit_card`, when no letter or digit touches it."""
    number = card(rng)
    wide = full_width(number)
    return rng.choice([wide, with_invisibles(rng, number), with_invisibles(rng, wide)])


def disguised_key(rng):
    return with_invisibles(rng, github_token(rng))
