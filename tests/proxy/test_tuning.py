import subprocess
import sys

SCRIPT = """
from mitmproxy.http import Headers

def behaviour():
    headers = Headers([(b"Accept", b"a"), (b"accept", b"b\\xff"), (b"X-Empty", b"")])
    seen = [headers["ACCEPT"], headers.get_all(b"accept"), headers.get("x-empty", 1)]
    seen += ["x-empty" in headers, "other" in headers, headers.get("other"), headers.pop("no", 2)]
    headers["other"] = "c"
    seen += [headers["other"], headers.pop("accept"), "accept" in headers, headers.fields]
    for missing in (headers.pop, headers.__getitem__):
        try:
            missing("accept")
        except KeyError:
            seen.append("KeyError")
    return seen

usual, lookup = behaviour(), Headers.get
from gateway.proxy import tuning
tuning.install()
assert Headers.get is not lookup and behaviour() == usual, (behaviour(), usual)
"""


def test_the_quicker_headers_behave_as_mitmproxys_own():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
