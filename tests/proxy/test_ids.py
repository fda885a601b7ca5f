"""Ids reach the event through the real proxy, and the gateway's own headers go no further."""

from tests.support import chat

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
HEADERS = {
    "X-Scoregate-User": "u-7",
    "X-Scoregate-Conversation": "c-9",
    "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01",
}


def test_ids_are_recorded_and_only_the_gateways_own_headers_are_dropped(gateway, provider):
    provider.reply([chat.completion("Hi")])
    create = gateway.openai().chat.completions.with_raw_response.create
    event = gateway.event(create(**chat.request(), extra_headers=HEADERS))
    assert (event["user"], event["conversation"], event["trace_id"]) == ("u-7", "c-9", TRACE)
    gateway.post({}, "/mock/v1/private/x", headers=HEADERS)
    for seen in provider.requests:
        assert [name for name in HEADERS if name.lower() in seen.headers] == ["traceparent"]
    assert len(provider.requests) == 2
