"""More vendors' keys, by prefix. They share a few regexes, which keeps start-up and feeds quick.

As in `vendors`, a length is a lower bound on what follows the prefix.
"""

import re
from collections.abc import Sequence
from functools import cache

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.secrets.shape import PLACEHOLDER, is_identifier, is_placeholder, is_wordy

type Prefix = tuple[str, str, int]
"""A category, a regex for the prefix, and the fewest characters after it."""

_LETTERS_AND_DIGITS: Sequence[Prefix] = (
    ("adafruit", "aio_", 26),
    ("age", "AGE-SECRET-KEY-(?:PQ-)?1", 50),
    ("alibaba", "LTAI", 16),
    ("apify", "apify_(?:api|ui)_", 30),
    ("artifactory", "AKCp|cmVmd", 50),
    ("asana", r"[12]/\d{12,18}(?:/\d{12,18})?:", 30),
    ("brevo", "x(?:key|smtp)sib-[0-9a-f]{32,}-", 16),
    ("buildkite", "bk(?:ua|aa|ar|ct|pt|pat|ps)_", 36),
    ("cerebras", "csk-", 36),
    ("circleci", "CCI(?:PAT|PRJ)_[A-Za-z0-9]+_", 32),
    ("clickhouse", "4b1d[0-9a-f]{0,16}[g-zA-Z]", 21),
    ("clickup", r"pk_\d{6,10}_", 30),
    ("clojars", "CLOJARS_", 50),
    ("cloudflare", "cf(?:k|ut|at)_", 36),
    ("crates_io", "cio", 32),
    ("deno", "dd[po]_", 32),
    ("doppler", r"dp\.(?:pt|ct|sa|said|scim|audit|st)\.(?:[\w-]{1,35}\.)?", 36),
    ("dynatrace", r"dt0[a-z]\d\d\.[A-Za-z0-9]{8,}\.", 50),
    ("e2b", "e2b_", 36),
    ("easypost", "EZ[AT]K", 48),
    ("elevenlabs", "sk_", 44),
    ("facebook", "EAA[A-Z]", 80),
    ("firecrawl", "fc-", 32),
    ("fireworks", "fw_", 20),
    ("flutterwave", "FLW(?:SECK|PUBK)(?:_TEST)?-", 12),
    ("gitlab", "glcbt-[A-Za-z0-9]{1,5}_", 20),
    ("harness", r"[ps]at\.[\w-]{20,24}\.[A-Za-z0-9]{24}\.", 18),
    ("huggingface", "api_org_|hf_oauth_", 30),
    ("inngest", "signkey-(?:prod|test|branch)-", 40),
    ("linear", "lin_(?:api|oauth|wh)_", 32),
    ("llamacloud", "llx-", 40),
    ("mailgun", "(?:pub)?key-", 32),
    ("mailersend", r"mlsn\.", 40),
    ("neon", "napi_", 40),
    ("neon", "npg_", 12),
    ("netlify", "nf[pcoub]_", 32),
    ("notion", "ntn_|secret_", 40),
    ("nuget", "oy2", 43),
    ("octopus", "API-", 26),
    ("posthog", "ph[xsar]_", 36),
    ("postman", "PMAK-[0-9a-fA-F]{24}-|PMAT-", 24),
    ("prefect", "pn[ub]_", 32),
    ("pulumi", "pul-", 36),
    ("readme", "rdme_", 50),
    ("render", "rnd_", 26),
    ("resend", "re_[A-Za-z0-9]{8,9}_", 22),
    ("rootly", "rootly_", 50),
    ("rubygems", "rubygems_", 40),
    ("runpod", "rp[as]_", 36),
    ("sentry", "sntry[uai]_", 50),
    ("shippo", "shippo_(?:live|test)_", 32),
    ("sonar", "sq[uap]_", 36),
    ("sourcegraph", "sg[pd]_(?:[0-9a-fA-F]{16}_|local_)?", 36),
    ("stripe", "[sr]k_(?:prod|org|org_live|org_test)_", 20),
    ("tavily", "tvly-(?:dev-|prod-)?", 24),
    ("tencent", "AKID", 30),
    ("trigger_dev", "tr_(?:dev|prod|stg|pat)_", 18),
    ("vercel", "vc[ar]_|vercel_blob_rw_[A-Za-z0-9]+_", 24),
    ("volcengine", "AKLT", 36),
    ("xata", "xau_", 28),
    ("zuplo", "zpka_[0-9a-f]{32}_", 8),
)
_URL_SAFE: Sequence[Prefix] = (
    ("aiven", "AVNS_", 16),
    ("authress", r"(?:sc|ext|scauth|authress)_[A-Za-z0-9]{5,30}\.\w{4,6}\.acc[_-][\w-]+\.", 24),
    ("bitbucket", "ATBB", 28),
    ("contentful", "CFPAT-", 36),
    ("defined_networking", "dnkey-", 60),
    ("dropbox", r"sl\.(?:u\.)?", 100),
    ("duffel", "duffel_(?:live|test)_", 36),
    ("endor_labs", r"endr\+", 16),
    ("facebook", r"\d{15,16}\|", 27),
    ("figma", "fig[dur]_", 36),
    ("frame_io", "fio-u-", 50),
    ("gitlab", "GR1348941", 20),
    ("google", r"AQ\.", 40),
    ("google", "1//0", 40),
    ("heroku", "HRKU-", 36),
    ("hubspot", r"pat-(?:na|eu|ap)\d-", 32),
    ("infracost", "ico-", 32),
    ("intra42", "s-s4t2(?:ud|af)-", 50),
    ("jina", "jina_", 50),
    ("launchdarkly", "(?:api|sdk)-[0-9a-f]{8}-[0-9a-f]{4}-4", 20),
    ("langfuse", "sk-lf-", 30),
    ("mapbox", r"[st]k\.eyJ[\w-]+\.", 20),
    ("mercado_pago", r"APP_USR-\d{10,}-", 36),
    ("new_relic", "NR(?:AK|II|IQ|AA|RA|JS)-", 19),
    ("openshift", "sha256~", 40),
    ("paddle", "pdl_(?:live|sdbx)_apikey_|pdl_ntfset_", 40),
    ("plaid", "access-(?:sandbox|development|production)-", 32),
    ("scalingo", "tk-us-", 40),
    ("settlemint", "sm_(?:pat|aat|sat)_", 16),
    ("slack", r"xoxe\.xox[bp]-|xox[co]-|xwfp-", 20),
    ("square", "sq0(?:atp|csp|csb)-|sandbox-sq0csb-", 20),
    ("square", "EAAA", 56),
    ("tailscale", "tskey-", 24),
    ("terraform", r"atlasv1\.", 50),
    ("together", "tgp_v1_", 36),
    ("typeform", "tfp_", 40),
    ("wandb", "wandb_v1_", 50),
    ("yandex", "AQVN|y[0-3]_", 35),
    ("yandex", r"t1\.[\w-]+=*\.", 80),
)
_DOTTED: Sequence[Prefix] = (
    ("airtable", r"pat[A-Za-z0-9]{14}\.", 60),
    ("discord", r"[MNO][DTjz][AEIMQUYcgk][\w-]{21,24}\.[\w-]{6}\.", 25),
    ("gitlab", "gl(?:dt|rt|rtr|ptt|ft|imt|agent|oas|soat|ffct|wt)-", 20),
    ("google", r"ya29\.", 40),
    ("planetscale", "pscale_(?:tkn|pw|oauth|app_secret)_", 30),
    ("salesforce", "00D[A-Za-z0-9]{12}!", 60),
    ("zoho", r"1000\.[0-9a-f]{32}\.", 30),
)
_BASE64: Sequence[Prefix] = (
    ("adobe", "p8e-", 28),
    ("atlassian", "AT[AC]TT3", 100),
    ("aws", "bedrock-api-key-", 28),
    ("aws", "(?:IQoJb3JpZ2lu|FwoGZXIvYXdz|FQoGZXIvYXdz)", 80),
    ("braintree", r"access_token\$(?:production|sandbox)\$[a-z0-9]{16}\$", 30),
    ("cloudflare", r"v1\.0-[0-9a-f]{24}-", 100),
    ("fly", "fo1_|fm[12][ar]?_", 40),
    ("grafana", "eyJrIjoi", 50),
    ("onepassword", "ops_eyJ", 100),
    ("sentry", "sntrys_", 60),
    ("slack", "xoxd-", 40),
)
# Keys whose whole shape matters, and links that are their own credential.
_SHAPES = (
    ("aws", "(?:ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}"),
    # The mark comes late, so this waits only on words that are short or have a capital or a digit.
    ("azure", "[a-z]{0,4}[A-Z0-9][A-Za-z0-9]{47,51}JQQJ9[A-Za-z0-9]{19,}=*"),
    ("discord", r"(?:https://)?(?:ptb\.|canary\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/"
     r"\d+/[\w-]{40,}"),
    ("flutterwave", "FLW(?:SECK|PUBK)(?:_TEST)?-[A-Za-z0-9]{32}-X"),
    ("lob", "live_(?:pub_)?[0-9a-f]{31,}"),
    ("mailchimp", r"[0-9a-f]{32}-us\d\d?"),
    ("mailgun", "[0-9a-f]{32}-[0-9a-f]{8}-[0-9a-f]{8}"),
    ("microsoft_teams", r"(?:https://[a-z0-9-]+\.)?(?:webhook|outlook)\.office\.com/webhook(?:b2)?/"
     r"[\w@/-]{60,}"),
    ("onepassword", "A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}"),
    ("twitter", r"A{21}[\w%]{20,}%3D\w{30,}"),
    ("zapier", r"(?:https://)?hooks\.zapier\.com/hooks/catch/\d+/\w{5,}"),
)  # fmt: skip
_SHORTEST_BODY = 8
_IN_BASE64 = re.compile(r"(?=[^.]*[A-Z]{2})[\w+/-]{60}[+/_-]\Z")
# In `cache-key-` and a hash, the prefix is only the last word of a name.
_EVERYDAY_PREFIX = re.compile(r"(?i)(?:key|fc|api|sdk|ico|secret|sk|live)[_-]")


def _pattern(regex: str, formats: Sequence[tuple[str, str]]) -> Pattern:
    """`regex` proposes a key, and the first of `formats` that fits says whose it is."""

    @cache
    def compiled() -> re.Pattern[str]:
        return re.compile("|".join(f"({shape})" for _, shape in formats), re.ASCII)

    def check(candidate: Candidate) -> float:
        key = candidate.text
        if not compiled().fullmatch(key):
            return 0.0
        if is_placeholder(key):
            return PLACEHOLDER
        # Inside base64, such as an image, any prefix turns up by chance.
        if _IN_BASE64.search(candidate.before) or is_wordy(key) or is_identifier(key):
            return 0.0
        ends_a_name = _EVERYDAY_PREFIX.match(key) and candidate.before.endswith(("-", "_", "/"))
        return 0.0 if ends_a_name else 0.95

    def vendor(key: str) -> str:
        match = compiled().fullmatch(key)
        assert match and match.lastindex
        return formats[match.lastindex - 1][0]

    return Pattern("generic", f"{BOUNDARY}({regex})", check, category_of=vendor)


def _by_prefix(prefixes: Sequence[Prefix], character: str, last: str) -> Pattern:
    openings = "|".join(prefix for _, prefix, _ in prefixes)
    formats = [(name, f"(?:{prefix}).{{{least},}}") for name, prefix, least in prefixes]
    return _pattern(f"(?:{openings}){character}{{{_SHORTEST_BODY - 1},}}{last}", formats)


ALL = (*_LETTERS_AND_DIGITS, *_URL_SAFE, *_DOTTED, *_BASE64)
CATEGORIES = frozenset([row[0] for row in ALL] + [row[0] for row in _SHAPES])
PATTERNS = (
    _by_prefix(_LETTERS_AND_DIGITS, "[A-Za-z0-9]", "[A-Za-z0-9]"),
    _by_prefix(_URL_SAFE, r"[\w-]", r"[\w-]=*"),
    _by_prefix(_DOTTED, r"[\w.=-]", r"[\w=-]"),
    _by_prefix(_BASE64, r"[\w+/=-]", r"[\w+/=-]"),
    _pattern("|".join(shape for _, shape in _SHAPES), _SHAPES),
)
