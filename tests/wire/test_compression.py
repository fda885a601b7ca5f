import random
import zlib

import pytest

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.wire.compression import Inflater
from tests.support.chat import recut
from tests.support.compressors import COMPRESSORS

DATA = random.Random(1).randbytes(50_000) + b"abc" * 200_000


def inflate(encoding, chunks, limits=None):
    inflater = Inflater(encoding, limits or Limits())
    return b"".join(out for chunk in chunks for out in inflater.inflate(chunk)), inflater.complete


@pytest.mark.parametrize("encoding", COMPRESSORS)
@pytest.mark.parametrize("largest", [3, 5000, 10**7])
def test_inflates_however_it_is_cut(encoding, largest):
    chunks = recut(COMPRESSORS[encoding](DATA), random.Random(2), largest)
    assert inflate(encoding, chunks) == (DATA, True)


def test_deflate_without_a_header():
    assert inflate("deflate", [zlib.compress(DATA, wbits=-15)]) == (DATA, True)


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_every_member_is_read(encoding):
    compress = COMPRESSORS[encoding]
    assert inflate(encoding, [compress(b"one") + compress(b"two")]) == (b"onetwo", True)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_bomb_comes_out_in_small_slices_and_is_stopped(encoding):
    inflater = Inflater(encoding, Limits(inflated_bytes=1_000_000))
    sizes = []
    with pytest.raises(PastLimit, match="inflated_bytes"):
        sizes.extend(len(out) for out in inflater.inflate(COMPRESSORS[encoding](bytes(20_000_000))))
    assert max(sizes) <= 256 * 1024


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_cut_body_is_incomplete(encoding):
    assert not inflate(encoding, [COMPRESSORS[encoding](DATA)[:-5]])[1]


@pytest.mark.parametrize("encoding", [*COMPRESSORS, "compress", "gzip, gzip"])
def test_what_cannot_be_inflated_is_unreadable(encoding):
    with pytest.raises(Unreadable):
        inflate(encoding, [b"\xff" * 64])
