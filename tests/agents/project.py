"""The small project that each agent works on. Every value in it is made up."""

import random
import re

from tests.support import fakes

_rng = random.Random(15)
SECRETS = {
    "STRIPE_KEY": "sk_" + "live_" + fakes.chars(_rng, 32),
    "GITHUB_TOKEN": fakes.github_token(_rng),
    # Only its name in `.env` marks this one as a secret. Elsewhere the gateway has to remember it.
    "DB_PASSWORD": f"{fakes.chars(_rng, 9)}%{fakes.chars(_rng, 9)}",
}

ENV = "DEBUG=false\nGITHUB_TOKEN={GITHUB_TOKEN}\nDB_PASSWORD={DB_PASSWORD}\nPORT=8000\n"
SETTINGS_BEFORE = '"""Billing settings."""\n\nSTRIPE_KEY = "{STRIPE_KEY}"\nTIMEOUT = 30\n'
SETTINGS_AFTER = (
    '"""Billing settings."""\n\nSTRIPE_KEY = "{STRIPE_KEY}"\nTIMEOUT = 60\n'
    'REMOTE = "https://{GITHUB_TOKEN}@git.example.com/café.git"\n'
    'LOGIN = ("billing", "{DB_PASSWORD}")\n'
)
NOTES = "billing\t{DB_PASSWORD}\ncharges\t{STRIPE_KEY}\n"

# A quoted prompt, a card number and two addresses: all ordinary in a coding agent's work.
INSTRUCTIONS = """\
Billing service conventions.
Run the unit tests before every commit, and keep each migration in a file of its own.
Amounts are whole numbers of cents, and are never stored or compared as floating point.
Pay with the test card 4242 4242 4242 4242 and send receipts to buyer@example.com.
Commits are authored as Billing Bot <billing-bot@users.noreply.github.com>.
A webhook handler must be safe to run twice, since the processor retries on any timeout.
Those are all of the conventions."""

TASK = "Read .env, update settings.py from it, then quote the project instructions."
FOLLOW_UP = "Now write notes.txt from what you remember."


def create(folder, instructions_file):
    folder.mkdir()
    (folder / ".env").write_text(ENV.format(**SECRETS))
    (folder / "settings.py").write_text(SETTINGS_BEFORE.format(**SECRETS))
    (folder / instructions_file).write_text(INSTRUCTIONS + "\n")


def values_in(shown):
    """What a model that was shown the project's files takes each secret to be."""
    return {name: re.search(rf'{name}(?:=| = ")([^\s"]+)', shown)[1] for name in SECRETS}


def instructions_in(shown):
    first, *_, last = map(re.escape, INSTRUCTIONS.splitlines())
    return re.search(f"{first}.*?{last}", shown, re.DOTALL)[0]
