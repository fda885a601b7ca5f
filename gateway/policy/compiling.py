"""Building a policy's rules, and refusing those that cannot be honoured."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gateway.core.verdict import Trigger
from gateway.policy.alerts import alert_mistakes
from gateway.policy.lockouts import lockout_mistakes
from gateway.policy.mistakes import Key, Mistake, Mistakes, PolicyError, suggest
from gateway.policy.policy import Policy, Rule, token_digest
from gateway.policy.schema import PolicyFile, RuleEntry
from gateway.policy.scorer_builder import ScorerBuilder, unknown_scorer, with_categories
from gateway.policy.upstreams import BUILT_IN, Upstreams
from gateway.scorers import registry
from gateway.scorers.base import ConfiguredScorer


def compile_policy(file: PolicyFile, name: str, digest: str, folder: Path) -> Policy:
    """Build the scorers and rules of a validated file. Raises `Mistakes`."""
    mistakes = [*_upstream_mistakes(file), *_app_mistakes(file)]
    builder = ScorerBuilder(file, folder)
    scorers = builder.build_all()
    mistakes += builder.mistakes

    rules: list[Rule] = []
    for place, entry in enumerate(builder.rules):
        at = ("rules", place)
        if entry.scorer in scorers:
            rule = _rule(entry, _rule_name(entry, rules), scorers[entry.scorer], file)
            mistakes += _rule_mistakes(rule, entry, at)
            if any(other.name == rule.name for other in rules):
                mistakes.append(Mistake((*at, "name"), "another rule has this name. Change one."))
            rules.append(rule)
        elif entry.scorer not in builder.specs:
            mistakes.append(Mistake((*at, "scorer"), unknown_scorer(entry.scorer, file.scorers)))
    if len(rules) == len(file.rules):
        mistakes += alert_mistakes(file.alerts, [rule.name for rule in rules])
        mistakes += lockout_mistakes(file.lockouts, [rule.name for rule in rules])
    if mistakes:
        raise Mistakes(mistakes)

    return Policy(
        name=name,
        hash=digest,
        enforced=file.mode == "enforce",
        rules=tuple(rules),
        scorers=scorers,
        maskers=tuple(builder.context.maskers),
        blocks_with_error=file.block_style == "error",
        notice=file.notice,
        upstreams=Upstreams(file.upstreams),
        store_url=file.store_url.get_secret_value() if file.store_url else None,
        redis_url=file.redis_url.get_secret_value() if file.redis_url else None,
        context=builder.context,
        limits=file.limits,
        apps={
            token_digest(token.get_secret_value()): app
            for app, entry in file.apps.items()
            for token in entry.tokens
        },
        tunnel_hosts=tuple(file.tunnel_hosts),
        record=file.record,
        retention=file.retention,
        alerts=tuple(file.alerts),
        otlp=file.otlp,
        lockouts=tuple(e.model_copy(update={"mode": e.mode or file.mode}) for e in file.lockouts),
    )


def logging_only(policy: Policy, names: Iterable[str], categories: Sequence[str] = ()) -> Policy:
    """The policy with no rules but one that logs each of these scorers. Raises `PolicyError`."""
    file, rules = PolicyFile(rules=[]), []
    for name in names:
        if name not in policy.scorers and name not in registry.DEFAULTS:
            raise PolicyError(f"{policy.name}: {name}: {unknown_scorer(name, policy.scorers)}")
        scorer = policy.scorers.get(name) or registry.build(name, {"type": name}, policy.context)
        scorer = with_categories(scorer, categories, policy.context)
        rule = _rule(RuleEntry(scorer=name, action="log"), name, scorer, file)
        # Offline, every text is scored as a reply, even by a scorer of requests.
        rules.append(replace(rule, on_request=False, on_reply=True))
    added = [rule.scorer for rule in rules if categories and rule.scorer.span]
    maskers = {masker.fingerprint: masker for masker in (*policy.maskers, *added)}
    return replace(policy, rules=tuple(rules), maskers=tuple(maskers.values()))


def _upstream_mistakes(file: PolicyFile) -> Iterator[Mistake]:
    for name, entry in file.upstreams.items():
        if not (entry.url or entry.hosts or name in BUILT_IN):
            yield Mistake(("upstreams", name), "needs a 'url', or 'hosts' for the forward proxy.")
        for place, host in enumerate(entry.hosts or ()):
            if "/" in host:
                message = "should be a host name alone, such as '*.example.com'."
                yield Mistake(("upstreams", name, "hosts", place), message)


def _app_mistakes(file: PolicyFile) -> Iterator[Mistake]:
    owners: dict[str, str] = {}
    for app, entry in file.apps.items():
        for place, token in enumerate(entry.tokens):
            if (owner := owners.setdefault(token.get_secret_value(), app)) != app:
                message = f"'{owner}' has this token too. Give each app its own."
                yield Mistake(("apps", app, "tokens", place), message)
    for place, rule in enumerate(file.rules):
        for key, names in (("apps", rule.apps), ("except_apps", rule.except_apps)):
            for position, app in enumerate(names or ()):
                if app not in file.apps:
                    message = f"no app under 'apps' has this name. {suggest(app, file.apps)}"
                    yield Mistake(("rules", place, key, position), message)


def _rule_name(entry: RuleEntry, earlier: list[Rule]) -> str:
    if entry.name:
        return entry.name
    stem = f"{entry.scorer}:{entry.action}"
    twins = sum(rule.name.partition("#")[0] == stem for rule in earlier)
    return f"{stem}#{twins + 1}" if twins else stem


def _rule(entry: RuleEntry, name: str, scorer: ConfiguredScorer, file: PolicyFile) -> Rule:
    enforced = (entry.mode or file.mode) == "enforce"
    categories = tuple(entry.categories) if entry.categories else None
    requests_only = scorer.scorer.requests_only or entry.action == "pseudonymize"
    direction = "request" if requests_only else entry.direction
    return Rule(
        name=name,
        scorer=scorer,
        action=entry.action,
        trigger=Trigger(name, entry.action, entry.threshold, categories, enforced),
        enforced=enforced,
        guards=enforced and entry.action != "log",
        fails_closed=entry.action != "log" and (entry.on_error or file.on_error) == "block",
        channels=frozenset(entry.channels) if entry.channels else None,
        tools=tuple(entry.tools) if entry.tools else None,
        ignore_origins=frozenset(entry.ignore_origins or ()),
        sample=entry.sample,
        on_request=direction != "response",
        on_reply=direction != "request",
        apps=frozenset(entry.apps) if entry.apps else None,
        except_apps=frozenset(entry.except_apps or ()),
        models=tuple(entry.models) if entry.models else None,
        wait=entry.wait,
    )


def _rule_mistakes(rule: Rule, entry: RuleEntry, at: Key) -> Iterator[Mistake]:
    scorer, span, slow, name = rule.scorer.scorer, rule.scorer.span, rule.scorer.slow, entry.scorer

    def mistake(key: str, message: str) -> Mistake:
        return Mistake((*at, key), message)

    for place, category in enumerate(entry.categories or ()):
        if category not in scorer.categories and not scorer.open_categories:
            known = {*scorer.categories, *scorer.optional_categories}
            message = f"'{name}' has no such category. {suggest(category, known)}"
            yield Mistake((*at, "categories", place), message)
    pseudonymizes = rule.action == "pseudonymize"
    directed = "direction" in entry.model_fields_set and entry.direction != "request"
    if pseudonymizes and scorer.replies_only:
        yield mistake("action", f"'{name}' scores replies only, and pseudonymize edits requests.")
        return
    if pseudonymizes and directed:
        yield mistake("direction", "pseudonymize is for requests. Drop 'direction'.")
    elif rule.on_request and scorer.replies_only:
        yield mistake("direction", f"'{name}' scores replies only. Drop 'direction'.")
    elif scorer.requests_only and directed:
        yield mistake("direction", f"'{name}' scores requests only. Drop 'direction'.")
    if rule.guards and entry.sample < 1:
        yield mistake(
            "sample",
            f"an enforced {rule.action} must see every reply. Drop 'sample', or use mode: shadow.",
        )
    if rule.tools and rule.channels and not rule.channels & {"tool_call", "tool_result"}:
        yield mistake("tools", "has no effect on these channels. Add tool_call to 'channels'.")
    if rule.wait and not slow:
        yield mistake("wait", f"'{name}' is not slow, so there is nothing to wait for. Drop it.")
    elif rule.wait and rule.action == "log":
        yield mistake("wait", "a log rule holds nothing. Drop 'wait', or use block.")
    if span:
        amounts = span.amounts & set(entry.categories or scorer.categories)
        if rule.edits and amounts:
            others = ", ".join(sorted(scorer.categories - span.amounts))
            yield mistake(
                "action",
                f"'{min(amounts)}' scores an amount, so it cannot be redacted. "
                f"Use block, or set categories: [{others}].",
            )
        if rule.action != "log" and entry.threshold == 0:
            yield mistake("threshold", "0 would fire on clean text too. Use a value above 0.")
        return
    if rule.edits and not scorer.finds_spans:
        message = f"'{name}' finds no spans, so it cannot {rule.action}. Use log or block."
        yield mistake("action", message)
    elif rule.edits and slow and not slow.raw:
        message = f"'{name}' reads masked text, so its spans do not fit the reply."
        yield mistake("action", f"{message} Give it raw: true, or use block.")
    elif rule.action != "log" and slow and not rule.wait:
        yield mistake(
            "action",
            f"'{name}' is slow and reports after the reply has left. "
            "Add 'wait', the seconds to hold the reply for its verdict, or use log.",
        )
    if rule.ignore_origins and not scorer.finds_spans:
        yield mistake("ignore_origins", f"'{name}' finds no spans, so it has no origins. Drop it.")
    elif rule.ignore_origins and slow:
        yield mistake("ignore_origins", f"'{name}' is slow, so its spans get no origins. Drop it.")
