"""mitmproxy's `Master`, and the few of its addons that the gateway uses.

Their package imports every addon, and with them Flask and LDAP, which takes longer than the rest of
mitmproxy. So the package is put in place without being run.
"""

import importlib.util
import sys

if "mitmproxy.addons" not in sys.modules and (
    _spec := importlib.util.find_spec("mitmproxy.addons")
):
    sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)

from mitmproxy.addons.core import Core
from mitmproxy.addons.disable_h2c import DisableH2C
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.master import Master

__all__ = ["Core", "DisableH2C", "Master", "NextLayer", "Proxyserver", "TlsConfig"]
