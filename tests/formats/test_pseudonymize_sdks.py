"""`pseudonymize` through the running proxy, with the official SDKs.

The mock model knows nothing of the shape of a stand-in. It repeats what stands where the prompt had
its values.
"""

import hashlib
import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import botocore.exceptions
import pytest
import redis

from tests.proxy.peers import Authority
from tests.support import chat, claude, fakes, sdks
from tests.support.engine import JSON, SSE
from tests.support.provider import PATIENCE, Provider
from tests.support.redis import RedisServer
from tests.support.running import Running, until

RNG = random.Random(15)
ANA = {"to": "ana.whitlock@fastmail.com", "key": fakes.openai_key(RNG), "code": 'door-7Q"x\\n4Z9k'}
BEN = {"to": "ben.okonkwo@fastmail.com", "key": fakes.openai_key(RNG), "code": 'door-3M"w\\t8V2p'}
TELLTALES = [
    part for user in (ANA, BEN) for part in (user["to"][:11], user["key"][-12:], user["code"][-4:])
]
"""A part of each value that no JSON escaping changes."""
SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in ANA}}
POLICY = {
    "scorers": {"door": {"type": "regex", "patterns": {"door_code": r"door-\S{10}"}}},
    "rules": [{"scorer": name, "action": "pseudonymize"} for name in ("pii", "secrets", "door")],
    "record": "masked",
}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from within the SDKs
both_ways = pytest.mark.parametrize("streams", [False, True], ids=["buffered", "streamed"])


def sentence(values):
    return "Write to {to} with key {key} and code {code} today.".format_map(values)


def values_in(seen):
    """What the provider got in place of the values of the request's last `sentence`."""
    pattern = r"Write to (\S+) with key (\S+) and code (\S+) today"
    return dict(zip(ANA, re.findall(pattern, seen.body.decode())[-1], strict=True))


def assert_no_value(data):
    assert [part for part in TELLTALES if part.encode() in data] == []


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    with Provider(authority.server()) as provider:
        provider.root = authority.root
        yield provider


@contextmanager
def running(folder, provider, *flags, **extra):
    """A gateway whose events, output and data folder are searched for plain values at the end."""
    folder.mkdir(exist_ok=True)
    policy = POLICY | {"upstreams": {"mock": {"url": provider.url}}} | extra
    variables = {
        "SCOREGATE_HASH_KEY": "one-key-for-every-proxy",
        "SCOREGATE_UPSTREAM_CA": str(provider.root),
    }
    with Running(folder, policy, *flags, **variables) as gateway:
        gateway.provider = provider
        yield gateway
        assert_no_value(gateway.api("/api/export").content + gateway.everything_kept())
    assert_no_value(gateway.everything_kept())


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    with running(tmp_path_factory.mktemp("gateway"), provider) as gateway:
        yield gateway


@pytest.fixture(autouse=True)
def dummy_environment(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "unused")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def answer_with(provider, reply, streams, stream_type=SSE):
    provider.reply(reply, stream_type if streams else JSON)


@both_ways
@pytest.mark.parametrize("form", ["text", "tool call", "structured output"])
@pytest.mark.parametrize("name", sdks.SDKS)
def test_the_app_gets_back_what_the_provider_never_saw(gateway, provider, name, form, streams):
    sdk = sdks.SDKS[name]
    say = {"text": sentence, "tool call": dict, "structured output": json.dumps}[form]
    schema = SCHEMA if form == "structured output" else None
    answer_with(
        provider, lambda seen: sdk.reply(say(values_in(seen)), streams), streams, sdk.stream_type
    )
    got = sdk.ask(gateway, sentence(ANA), streams, schema)
    [seen] = provider.requests
    assert_no_value(seen.body)
    assert (json.loads(got) if schema else got) == (sentence(ANA) if form == "text" else ANA)


def test_the_event_counts_values_replaced_and_restored(gateway, provider):
    provider.reply(
        lambda seen: [chat.completion("Sent to {to}, {to}.".format_map(values_in(seen)))]
    )
    event = gateway.event(gateway.post(chat.request(sentence(ANA))))
    assert (event["applied"], event["pseudonymized"], event["restored"]) == ("pseudonymize", 3, 1)
    assert not event["escaped"]


@both_ways
def test_a_request_signed_with_sigv4_is_blocked_and_says_why(
    gateway, provider, monkeypatch, streams
):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    answer_with(provider, sdks.bedrock_reply("Hello.", streams), streams, sdks.EVENTS)
    with pytest.raises(botocore.exceptions.ClientError, match="SigV4") as refusal:
        sdks.ask_bedrock(gateway, sentence(ANA), streams, None)
    assert provider.requests == []
    event = gateway.event(
        refusal.value.response["ResponseMetadata"]["HTTPHeaders"]["x-scoregate-id"]
    )
    assert (event["applied"], event["pseudonymized"], event["escaped"]) == ("block", 0, False)
    assert "signed text cannot be pseudonymized, so it is blocked" in event["notes"]
    assert sdks.ask_bedrock(gateway, "Hello", streams, None) == "Hello."


def signature_of(thought):
    return hashlib.sha256(thought.encode()).hexdigest()


@both_ways
def test_twenty_turns_of_signed_thinking_are_accepted(gateway, provider, streams):
    def model(seen):
        messages = json.loads(seen.body)["messages"]
        earlier = [m["content"][0] for m in messages if m["role"] == "assistant"]
        if any(block["signature"] != signature_of(block["thinking"]) for block in earlier):
            blocks = [claude.text("Invalid signature in thinking block.")]
        else:
            values = values_in(seen)
            thought = f"Step {len(earlier)}: I need {' and '.join(values.values())} here."
            blocks = [
                claude.thinking(thought, signature_of(thought)),
                claude.text(f"Trying {values['code']} now."),
                claude.tool_use(values, "send", f"toolu_{len(earlier)}"),
            ]
        return claude.frames(*blocks) if streams else [claude.message(*blocks)]

    answer_with(provider, model, streams)
    values, messages = ANA, [{"role": "user", "content": sentence(ANA)}]
    for turn in range(20):
        blocks = sdks.create_message(gateway, streams, messages=messages).content
        assert [block.type for block in blocks] == ["thinking", "text", "tool_use"]
        assert (blocks[1].text, blocks[2].input) == (f"Trying {values['code']} now.", values)
        values = BEN | {"to": f"ben.okonkwo{turn}@fastmail.com"}
        result = {"type": "tool_result", "tool_use_id": blocks[2].id, "content": sentence(values)}
        messages += [
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": [result]},
        ]
    assert_no_value(b"".join(seen.body for seen in provider.requests))
    sent = [json.loads(seen.body)["messages"] for seen in provider.requests]
    # A prompt cache hits only if each request begins as the one before it did.
    assert all(sent[-1][: len(earlier)] == earlier for earlier in sent)


@both_ways
def test_two_users_at_once_get_only_their_own_values(gateway, provider, streams):
    both_asked = threading.Barrier(2)

    def quote_both(seen):
        both_asked.wait(PATIENCE)
        said = " ".join(sorted(sentence(values_in(each)) for each in provider.requests))
        return sdks.chat_reply(said, streams)

    answer_with(provider, quote_both, streams)
    with ThreadPoolExecutor(2) as pool:
        asking = [
            pool.submit(sdks.ask_chat, gateway, sentence(user), streams, None)
            for user in (ANA, BEN)
        ]
    for answer, own, other in zip(asking, (ANA, BEN), (BEN, ANA), strict=True):
        assert sentence(own) in answer.result()
        assert not any(value in answer.result() for value in other.values())


class HeldHistory:
    """A Responses conversation whose history the provider holds, so the app resends no value."""

    def __init__(self, provider, link, values, streams):
        self._provider, self._values, self._streams = provider, values, streams
        self._link, self._name = link, f"{RNG.getrandbits(64):x}"
        self._turns = 0
        self.stand_ins = None

    def begin(self, gateway):
        assert self.ask(gateway, sentence(self._values), dict) == self._values

    def ask(self, gateway, prompt="Do that again.", say=sentence):
        """Take a turn, in which the model says the stand-ins that it was first given."""
        request, reply = {}, {"id": f"resp_{self._name}_{self._turns}"}
        if self._link == "conversation":
            request["conversation"] = f"conv_{self._name}"
            reply["conversation"] = {"id": request["conversation"]}
        elif self._turns:
            request["previous_response_id"] = f"resp_{self._name}_{self._turns - 1}"

        def model(seen):
            self.stand_ins = self.stand_ins or values_in(seen)
            return sdks.responses_reply(say(self.stand_ins), self._streams, **reply)

        answer_with(self._provider, model, self._streams)
        got = sdks.ask_responses(gateway, prompt, self._streams, None, **request)
        assert_no_value(self._provider.requests[0].body)
        self._turns += 1
        return got


LINKS = ("previous_response_id", "conversation")


@both_ways
@pytest.mark.parametrize("link", LINKS)
def test_values_are_restored_in_later_turns_of_their_own_conversation(
    gateway, provider, link, streams
):
    ana, ben = (HeldHistory(provider, link, values, streams) for values in (ANA, BEN))
    ana.begin(gateway)
    ben.begin(gateway)
    assert [each.ask(gateway) for each in (ana, ben)] == [sentence(ANA), sentence(BEN)]
    assert ana.ask(gateway, say=dict) == ANA
    quoted = sentence(ana.stand_ins)
    assert ben.ask(gateway, f"What is this? {quoted}", lambda _: quoted) == quoted


def everything_in(server):
    """Every key and its value, which the server has to be told not to compress."""
    with redis.Redis.from_url(server.url) as client:
        return b"".join(key + (client.dump(key) or b"") for key in client.scan_iter())


@pytest.fixture
def conversations(provider):
    return [HeldHistory(provider, link, ANA, s) for link in LINKS for s in (False, True)]


def test_the_vault_in_the_data_folder_outlives_a_restart(tmp_path, provider, conversations):
    with running(tmp_path, provider) as gateway:
        for conversation in conversations:
            conversation.begin(gateway)
    with running(tmp_path, provider) as gateway:
        assert [each.ask(gateway, say=dict) for each in conversations] == [ANA] * 4


def take_turns(conversations, one, two):
    for conversation in conversations:
        conversation.begin(one)
        for gateway in (two, one, two):
            assert conversation.ask(gateway, say=dict) == ANA


def test_two_proxies_share_the_vault_in_one_data_folder(tmp_path, provider, conversations):
    with running(tmp_path / "1", provider) as one:
        (tmp_path / "2").mkdir()
        (tmp_path / "2" / "data").symlink_to(one.data)
        with running(tmp_path / "2", provider, "--roles", "proxy") as two:
            take_turns(conversations, one, two)


def test_the_vault_in_redis_serves_two_proxies_and_a_new_one(tmp_path, provider, conversations):
    with RedisServer(options=("--rdbcompression", "no")) as server:
        with (
            running(tmp_path / "1", provider, redis_url=server.url) as one,
            running(tmp_path / "2", provider, redis_url=server.url) as two,
        ):
            take_turns(conversations, one, two)
            assert_no_value(until(lambda: everything_in(server), "Redis to hold something"))
        with running(tmp_path / "3", provider, redis_url=server.url) as three:
            assert [each.ask(three, say=dict) for each in conversations] == [ANA] * 4
