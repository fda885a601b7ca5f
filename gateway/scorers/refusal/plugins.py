"""The user's own refusal detectors: named in the policy, or registered from Python."""

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

type Detector = Callable[[str], object]

_registered: dict[str, Detector] = {}


class PluginError(ValueError):
    """A plugin that cannot be used, and why."""


class Plugin(NamedTuple):
    name: str
    detector: Detector
    digest: str = ""
    """Of the file that it came from, so that an edit changes the scorer's fingerprint."""


def register_plugin(name: str, plugin: object) -> None:
    """Add a detector to every `refusal` scorer in this process, in place of any with that name.

    `plugin` is an object or class with `is_refusal(text)`, or a function of the text.
    """
    _registered[name] = _detector(plugin)


def unregister_plugin(name: str) -> None:
    _registered.pop(name, None)


def registered_plugins() -> list[Plugin]:
    # The copy lets another thread register meanwhile.
    return [Plugin(name, detector) for name, detector in _registered.copy().items()]


def load_plugin(reference: str, folder: Path) -> Plugin:
    """Takes `module:name`, or `file.py:name` with the file relative to `folder`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise PluginError(f"write `module:name` or `file.py:name`, not `{reference}`")
    path, digest = folder / where, ""
    if where.endswith(".py") and not path.is_file():
        raise PluginError(f"there is no file {path}")
    try:
        if where.endswith(".py"):
            module, digest = _run_file(path)
        else:
            module = pkgutil.resolve_name(f"{where}:")
    except (Exception, SystemExit) as error:
        raise PluginError(f"could not load {where}: {type(error).__name__}: {error}") from error
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        raise PluginError(f"{where} has no `{name}`") from None
    return Plugin(reference, _detector(found), digest)


def _run_file(path: Path) -> tuple[ModuleType, str]:
    source = path.read_bytes()
    digest = hashlib.sha256(source).hexdigest()
    name = "scoregate_plugin_" + hashlib.sha256(f"{path.resolve()}{digest}".encode()).hexdigest()
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        # Dataclasses look their module up while it is still running.
        module = sys.modules[name] = module_from_spec(spec)
        try:
            # Cached bytecode could be older than the bytes that the digest covers.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name], digest


def _detector(plugin: Any) -> Detector:
    if inspect.isclass(plugin):
        try:
            plugin = plugin()
        except Exception as error:
            raise PluginError(
                f"could not build {plugin.__name__} with no arguments: {error}"
            ) from error
    detector: Detector = getattr(plugin, "is_refusal", plugin)
    if not callable(detector):
        raise PluginError("a plugin is a function of the text, or has `is_refusal(text)`")
    # A coroutine object is true, so an async plugin would call every reply a refusal.
    if any(map(inspect.iscoroutinefunction, (detector, type(detector).__call__))):
        raise PluginError("a plugin runs inline, so it cannot be async")
    try:
        inspect.signature(detector).bind("")
    except TypeError:
        raise PluginError("a plugin takes one argument, the text") from None
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    return detector
