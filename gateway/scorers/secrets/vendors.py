"""Keys that a vendor's prefix or setting name gives away.

Lengths are lower bounds, set under the usual length: vendors lengthen their keys, models cut them
short, and a key is covered to its last character either way.
"""

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Check, Pattern
from gateway.scorers.secrets.shape import PLACEHOLDER, is_placeholder, is_wordy

_ALNUM = "[A-Za-z0-9]"
_URL_SAFE = r"[\w-]"
_BASE64 = "[A-Za-z0-9+/]"
_HEX = "[0-9a-fA-F]"
_ASSIGNED = r"""(?:[\s"'`*\\|:=>,()\]]| is|\[None)+"""


def _word(regex: str) -> str:
    """For a prefix that other words end with, as `task-` ends with `sk-`."""
    return f"{BOUNDARY}({regex})"


def _assigned_to(name: str, regex: str) -> str:
    return f"(?i:{name}){_ASSIGNED}({regex})"


_FORMATS = (
    ("anthropic", f"sk-ant-{_URL_SAFE}{{20,}}"),
    ("openrouter", f"sk-or-v1-{_ALNUM}{{20,}}"),
    ("openai", f"sk-(?:proj|svcacct|admin)-{_URL_SAFE}{{20,}}"),
    ("google", f"AIza{_URL_SAFE}{{30,}}|GOCSPX-{_URL_SAFE}{{24,}}"),
    ("huggingface", _word(f"hf_{_ALNUM}{{30,}}")),
    ("groq", f"gsk_{_ALNUM}{{30,}}"),
    ("xai", f"xai-{_ALNUM}{{30,}}"),
    ("perplexity", f"pplx-{_ALNUM}{{30,}}"),
    ("replicate", _word(f"r8_{_ALNUM}{{30,}}")),
    ("nvidia", f"nvapi-{_URL_SAFE}{{30,}}"),
    ("langsmith", r"lsv2_\w{30,}"),
    ("pinecone", r"pcsk_\w{30,}"),
    ("aws", _word(f"(?:AKIA|ASIA)[A-Z0-9]{{16}}{_ALNUM}*|ABSK{_BASE64}{{40,}}=*")),
    (
        "aws",
        _assigned_to(
            "(?:aws[_ -]?secret(?:[_ -]?access)?(?:[_ -]?key)?|secret[_ -]?access[_ -]?key"
            "|aws[_ -]?session[_ -]?token)",
            f"{_BASE64}{{40,}}=*",
        ),
    ),
    # A credentials file or a URL puts the secret straight after its key's id.
    ("aws", f"(?:AKIA|ASIA)[A-Z0-9]{{16}}[,:\t ]{{1,3}}({_BASE64}{{40,}})"),
    ("azure", _assigned_to("(?:Account|SharedAccess)Key", f"{_BASE64}{{40,}}=*")),
    ("azure", r"[\w~.-]{3}\dQ~[\w~.-]{30,}[\w~-]"),
    ("github", rf"gh[pousr]_{_ALNUM}{{30,}}|github_pat_\w{{30,}}"),
    ("gitlab", rf"glpat-{_URL_SAFE}{{20,}}(?:\.[0-9a-z]{{2}}\.?[0-9a-z]{{7,}})?"),
    ("npm", f"npm_{_ALNUM}{{30,}}"),
    ("pypi", f"pypi-{_URL_SAFE}{{40,}}"),
    ("docker", f"dckr_[po]at_{_URL_SAFE}{{20,}}"),
    ("slack", r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{20,}"),
    ("slack", r"(?:https://)?hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{30,}"),
    ("stripe", f"(?:[sr]k_(?:live|test)|whsec)_{_ALNUM}{{20,}}"),
    ("sendgrid", rf"SG\.{_URL_SAFE}{{16,}}\.{_URL_SAFE}{{30,}}"),
    ("twilio", _word(f"(?:SK|AC){_HEX}{{32,}}")),
    ("twilio", _assigned_to("twilio[_ -]?(?:auth[_ -]?)?token", f"{_HEX}{{32,}}")),
    ("telegram", rf"(?:{BOUNDARY}|bot)(\d{{8,12}}:A{_URL_SAFE}{{32,}})"),
    ("databricks", rf"dapi{_HEX}{{32,}}(?:-\d+)?"),
    ("digitalocean", f"do[opr]_v1_{_ALNUM}{{32,}}"),
    ("shopify", f"shp(?:at|ca|pa|ss)_{_ALNUM}{{30,}}"),
    ("vault", _word(rf"hv[sbr]\.{_URL_SAFE}{{24,}}")),
    ("supabase", rf"sbp_\w{{30,}}|sb_secret_{_URL_SAFE}{{24,}}"),
    ("vercel", _word(f"vc[pik]_{_ALNUM}{{24,}}")),
    ("grafana", rf"glsa_\w{{30,}}|glc_{_BASE64}{{32,}}=*"),
)


def _key(value: float) -> Check:
    def check(candidate: Candidate) -> float:
        if is_placeholder(candidate.text):
            return PLACEHOLDER
        return 0.0 if is_wordy(candidate.text) else value

    return check


PATTERNS = (
    *(Pattern(vendor, regex, _key(0.95)) for vendor, regex in _FORMATS),
    # Other vendors' keys start with `sk-` too. The lower score lets their own category win.
    Pattern("openai", _word(f"sk-{_URL_SAFE}{{20,}}"), _key(0.9)),
)
