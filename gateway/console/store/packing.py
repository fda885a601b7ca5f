"""Compresses an event's JSON for the store.

Two thirds of that JSON are field names and default values. One event is too short for a compressor
to learn them, so Zstandard is given them as a dictionary. A packed body is one byte for its format,
and then one frame with a checksum. A body that an older release stored is plain JSON.
"""

import sys

from gateway.bus.damage import DamagedRow

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FORMAT = b"\x01"
# Stored events cannot be read without these very bytes. Other bytes need another `_FORMAT`.
_DICTIONARY = zstd.ZstdDict(
    b'"format":"anthropic_messages","format":"openai_responses","stream":true,"action":"redact",'
    b'"action":"block","action":"log","direction":"request","channel":"tool_call","reasoning",'
    b'"spans":[{"start":0,"end":0,"piece":"0.content","origin":"model","digest":"","escaped":false}]'
    b',"snippets":[{"direction":"response","piece":"0.content","start":0,"text":"[REDACTED:email]'
    b'{"key":"other fields","channel":"text","media":"text","tool":null,"choice":0,'
    b'"direction":"request","length":0,"extra":true,'
    b'{"id":"","time":"+00:00","app":null,"upstream":"openai","model":"gpt-","format":"openai_chat",'
    b'"stream":false,"status":200,"action":"pass","enforced":true,"applied":"pass","scanned":true,'
    b'"unscanned_reason":null,"error":null,"notes":[],"rules":[],"scores":['
    b'{"value":0.0,"category":null,"spans":[],"rationale":null,"error":null,"metadata":{},'
    b'"scorer":"pii","fingerprint":"","direction":"response","rules":[]},'
    b'{"value":0.0,"category":null,"spans":[],"rationale":null,"error":null,"metadata":{},'
    b'"scorer":"secrets","fingerprint":"","direction":"response","rules":[]},'
    b'{"value":0.0,"category":"text","spans":[],"rationale":null,"error":null,'
    b'"metadata":{"ngram_overlap":0.0},'
    b'"scorer":"prompt_leak","fingerprint":"","direction":"response","rules":[]},'
    b'{"value":0.001,"category":"refusal","spans":[],"rationale":null,"error":null,"metadata":{},'
    b'"scorer":"refusal","fingerprint":"","direction":"response","rules":[]}],'
    b'"pending":[],"policy":"","excerpt":"","escaped_chars":0,'
    b'"timings":{"inspection_ms":0,"upstream_ms":0,"total_ms":0,"added_ms":0},"leak":false,"checks":['
    b'{"rule":"pii:redact","value":0.0,"sampled":true,"queued":false,"failed_closed":false},'
    b'{"rule":"secrets:redact","value":0.0,"sampled":true,"queued":false,"failed_closed":false},'
    b'{"rule":"prompt_leak:block","value":0.0,"sampled":true,"queued":false,"failed_closed":false},'
    b'{"rule":"refusal:log","value":0.001,"sampled":true,"queued":false,"failed_closed":false}],'
    b'"record":"excerpt","pieces":[{"key":"0.content","channel":"text","media":"text","tool":null,'
    b'"choice":0,"direction":"response","length":0,"extra":false,"cut_short":false,"read_by":[""],'
    b'"text":null,"intact":false}],"pieces_left_out":0,"turns":[],"turns_intact":false,'
    b'"provider_refused":false,"user":null,"conversation":"inferred-","conversation_inferred":true,'
    b'"trace_id":null,"parent_span_id":null,"lockout":null,"pseudonymized":0,"restored":0,'
    b'"markers_returned":0,"refusal":false,"escaped":false}',
    is_raw=True,
)
# It takes a lock for each call, and no frame spans two calls, so threads can share it.
_COMPRESSOR = zstd.ZstdCompressor(
    options={zstd.CompressionParameter.checksum_flag: 1}, zstd_dict=_DICTIONARY.as_digested_dict
)


def pack(body: str) -> bytes:
    return _FORMAT + _COMPRESSOR.compress(body.encode(), zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(stored: str | bytes) -> str:
    """The JSON in a stored body, whether or not that is packed. Raises `DamagedRow`."""
    if isinstance(stored, str):
        return stored
    try:
        if stored[:1] == _FORMAT:
            stored = zstd.decompress(stored[1:], _DICTIONARY)
        return str(stored, "utf-8")
    except (zstd.ZstdError, UnicodeDecodeError):
        raise DamagedRow("a row cannot be decompressed") from None
