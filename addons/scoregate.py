"""Loads Scoregate into stock mitmproxy: mitmdump -s addons/scoregate.py"""

from gateway.proxy.script import Script

addons = [Script()]
