"""`scoregate check`"""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence

from gateway.cli.hash_key import load_hash_key
from gateway.policy.loading import unset_token_variables
from gateway.policy.lockouts import LockoutEntry
from gateway.policy.mode import exceptions_to_mode
from gateway.policy.otlp import missing_sdk
from gateway.policy.policy import Rule
from gateway.policy.schema import split_pass_path
from gateway.policy.upstreams import Upstream
from gateway.runtime.policy_file import policy_path, read_text
from gateway.runtime.settings import Settings, StartError
from gateway.scorers.extras import missing
from gateway.wire.formats.routes import Treatment, format_for, treatment_of, websocket_format_for

_USUAL_ROUTES = (
    ("POST", "/v1/chat/completions"),
    ("POST", "/v1/responses"),
    ("WS", "/v1/responses"),
    ("POST", "/v1/messages"),
    ("POST", "/v1beta/models/x:generateContent"),
    ("POST", "/model/x/converse"),
    ("POST", "/api/chat"),
    ("POST", "/v2/chat"),
    ("POST", "/v1/audio/transcriptions"),
    ("GET", "/v1/files/x/content"),
    ("GET", "/v1/messages/batches/x/results"),
)


def main(arguments: Namespace) -> int:
    flags = vars(arguments) | {"config": arguments.file or arguments.config}
    settings = Settings.from_variables(flags=flags)
    text = read_text(policy_path(settings.config, settings.preset), settings.preset)
    unset = unset_token_variables(text.text, os.environ)
    placeholders = {name: f"unset token {name}" for name in unset}
    policy = text.load(settings.enforce, variables=os.environ | placeholders)
    if policy.redis_url:
        _check_redis_url(policy.redis_url)
    load_hash_key(policy, settings)
    mode = "enforce" if policy.enforced else "shadow"
    print(f"OK: {policy.name} is valid, in {mode} mode.")
    if exceptions := exceptions_to_mode(policy):
        print(f"Whatever that mode, these are {exceptions}.")
    if unset:
        print(f"`run` will need these tokens, which are not set here: {', '.join(unset)}.")
    for rule in policy.rules:
        print(f"\n{rule.name}: {_summary(rule)}")
        print(f"  {_holding(rule)}")
        for warning in (*_warnings(rule), *_undone_restoring(rule, policy.rules)):
            print(f"  Warning: {warning}")
    for place, entry in enumerate(policy.lockouts):
        rules = [rule for rule in policy.rules if entry.counts(rule.name)]
        print(f"\nlockouts[{place}]: " + "\n  ".join(_lockout(entry, rules)))
    if lack := missing_sdk(policy.otlp):
        print(f"\notlp:\n  Warning: {lack}. Only consoles need it.")
    for upstream in policy.upstreams:
        for passed in upstream.pass_paths:
            if found := _pass_path_warning(upstream, passed):
                print(f"\nupstreams.{upstream.name}.pass_paths: {passed}\n  Warning: {found}")
    return 0


def _check_redis_url(url: str) -> None:
    from gateway.bus import redis_url  # Importing redis would slow every other check.

    try:
        redis_url.parse(url, check_files=False)
    except ValueError as error:
        raise StartError(str(error)) from None


def _pass_path_warning(upstream: Upstream, entry: str) -> str | None:
    method, pattern = split_pass_path(entry)
    if not pattern.startswith(("/", "*")):
        return "it matches nothing, since every path starts with a slash."
    base = f"/{upstream.name}/"
    if pattern.startswith(base) and not f"{upstream.prefix}/".startswith(base):
        return (
            f"it is matched against the provider's path, which lacks the base URL's {base[:-1]}. "
            f"Did you mean {entry.replace(base, '/', 1)}?"
        )
    # A pattern cannot be compared with the route table, so each is tried on samples of the other.
    own = pattern.replace("/*/", "/x/").replace("/*", "/x").replace("*", "")
    methods = [method] if method else ["POST", "GET", "WS"]
    samples = [(one, own) for one in methods]
    if not method and not all(_is_inspected(one, own) for one in ("POST", "GET")):
        # The entry is there for the method that is not read. The other may not exist.
        samples = [sample for sample in samples if treatment_of(*sample) is not Treatment.GENERIC]
    samples = [s for s in (*_USUAL_ROUTES, *samples) if upstream.covers(entry, *s)]
    covered = [" ".join(sample) for sample in dict.fromkeys(samples) if _is_inspected(*sample)]
    if not covered:
        return None
    advice = "" if method else " Put a method before the path to pass only that method."
    return (
        f"it covers routes that would be inspected, such as {', '.join(covered[:3])}. "
        f"No rule applies to them, and they leave no event.{advice}"
    )


def _is_inspected(method: str, path: str) -> bool:
    return bool(websocket_format_for(path) if method == "WS" else format_for(method, path))


def _lockout(entry: LockoutEntry, rules: list[Rule]) -> Iterator[str]:
    strikes = "1 exchange" if entry.after == 1 else f"{entry.after} exchanges"
    yield (
        f"lock a {entry.per} out for {_duration(entry.duration)} after {strikes} within "
        f"{_duration(entry.within)} that fired {' or '.join(rule.name for rule in rules)}"
    )
    yield f"Requests that name no {entry.per} are never locked out."
    if entry.mode != "enforce":
        yield "In shadow mode, it is recorded and refuses nothing."
    elif shadow := [rule.name for rule in rules if not rule.enforced]:
        yield f"Warning: firings of rules in shadow mode lock nobody out: {', '.join(shadow)}."


def _duration(seconds: float) -> str:
    """A duration in the largest unit that divides it."""
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, size = next((pair for pair in units if seconds % pair[1] == 0), ("s", 1))
    return f"{seconds / size:g}{unit}"


def _summary(rule: Rule) -> str:
    trigger = rule.trigger
    parts = [f"{rule.action} when {rule.scorer.name} scores {trigger.threshold:g} or more"]
    for label, values in (
        ("categories", trigger.categories),
        ("channels", rule.channels),
        ("tools", rule.tools),
        ("apps", rule.apps),
        ("except apps", rule.except_apps),
        ("models", rule.models),
        ("ignoring origins", rule.ignore_origins),
    ):
        if values:
            parts.append(f"{label} {', '.join(sorted(values))}")
    if rule.on_request:
        parts.append("on requests and replies" if rule.on_reply else "on requests")
    if rule.sample < 1:
        parts.append(f"on {rule.sample * 100:g}% of exchanges")
    return "; ".join(parts)


def _holding(rule: Rule) -> str:
    if rule.scorer.slow and rule.action == "log":
        return "Holds nothing: it runs in a worker, after the reply has left."
    if rule.action == "log":
        return "Holds nothing."
    if rule.action == "pseudonymize":
        held = "the request until it is scored; in a reply, only a tail that may start a stand-in"
        if rule.fails_closed:
            held += ", and each tool call until it is whole"
    elif not rule.on_reply:
        held = "the request until it is scored"
    elif not rule.scorer.span:
        held = "the whole reply, so streams arrive all at once"
    else:
        held = "only the tail that could still match"
        if rule.action == "block" and rule.covers("tool_call", None):
            held += ", and each tool call until it is whole"
    if rule.wait:
        held += f", for up to {rule.wait:g} s"
    return f"Holds {held}." if rule.enforced else f"Holds nothing in shadow mode. Enforced: {held}."


def _warnings(rule: Rule) -> Iterator[str]:
    if rule.action == "redact" and rule.on_request:
        yield (
            "it redacts requests, so the model writes [REDACTED:...] into files and tool calls "
            "where the value belongs. Use action: pseudonymize, which puts the value back."
        )
    if rule.action == "redact" and rule.on_reply and rule.covers("tool_call", None):
        yield (
            "it redacts tool calls, which can corrupt a file that an agent is writing. "
            "To keep a value from the provider and the work intact, use action: pseudonymize."
        )
    if rule.action == "pseudonymize" and not rule.covers("tool_result", None):
        yield "it skips tool results, so a file that an agent reads reaches the provider as it is."
    if rule.action == "pseudonymize" and not rule.fails_closed:
        yield (
            "on_error is pass, so what cannot be scored gets through, "
            "and so does a tool call with a stand-in that cannot be restored."
        )
    elif rule.action != "log" and not rule.fails_closed:
        yield "on_error is pass, so what cannot be scored gets through."
    if rule.scorer.slow and rule.scorer.slow.raw:
        yield "it is raw, so unmasked text goes into its jobs, and to its backend."
    if lack := missing([rule.scorer], fast=False):
        yield f"{lack}. Only workers need it."
    if lack := missing([rule.scorer], slow=False):
        yield f"{lack}. Only proxies need it."
    if "user" in rule.ignore_origins:
        yield "a document pasted into a user turn counts as the user's own, and is ignored too."


def _undone_restoring(rule: Rule, rules: Sequence[Rule]) -> Iterator[str]:
    """Warn if the rule redacts, in replies, the values that a pseudonymize rule has restored."""
    if rule.action != "redact" or not rule.on_reply or {"user", "tool"} <= rule.ignore_origins:
        return
    for other in rules:
        if other.action == "pseudonymize" and _overlap(rule, other):
            yield (
                f"it also redacts the values that {other.name} restores. "
                "Set ignore_origins: [user, tool] to let those through."
            )


def _overlap(one: Rule, other: Rule) -> bool:
    """Whether two rules can fire on the same value in the same app."""
    if one.scorer.name != other.scorer.name:
        return False
    ours, theirs = one.trigger.categories, other.trigger.categories
    if ours and theirs and set(ours).isdisjoint(theirs):
        return False
    apps = one.apps or other.apps or [None]
    return any(one.takes_app(app) and other.takes_app(app) for app in apps)
