"""The user's own refusal detectors: named in the policy, or registered from Python."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gateway.scorers.base import OptionError
from gateway.scorers.own.code import Code, CodeError, load, reporting
from gateway.scorers.own.function import contained, files_of, is_async

type Detector = Callable[[str], object]


class Plugin(NamedTuple):
    """A detector, with the files in which to locate its errors."""

    name: str
    detector: Detector
    files: Sequence[str]


_registered: dict[str, Plugin] = {}


def register_plugin(name: str, plugin: object) -> None:
    """Add a detector to every `refusal` scorer in this process, in place of any with that name.

    `plugin` is an object or class with `is_refusal(text)`, or a function of the text.
    """
    _registered[name] = Plugin(name, _detector(plugin), files_of(plugin))


def unregister_plugin(name: str) -> None:
    _registered.pop(name, None)


def registered_plugins() -> list[Plugin]:
    # The copy lets another thread register meanwhile.
    return list(_registered.copy().values())


def load_plugins(references: Sequence[str], folder: Path) -> dict[str, Code]:
    """Load and check the plugins that the policy names. Raises `OptionError` if one is unusable."""
    codes = {}
    for index, reference in enumerate(references):
        try:
            found, codes[reference] = load(reference, folder)
            _detector(found)
        except CodeError as error:
            raise OptionError(str(error), "plugins", index) from error
    return codes


def restore_plugins(codes: dict[str, Code]) -> Callable[[str], str | None]:
    """Rebuild the plugins in a child process, and return the function that the child serves."""
    plugins = [Plugin(name, _detector(code.restore()), code.files) for name, code in codes.items()]
    return partial(first_yes, plugins)


def first_yes(plugins: Sequence[Plugin], text: str) -> str | None:
    """The name of the first plugin that calls the text a refusal. Raises `Failure`."""
    for plugin in plugins:
        with contained(f"the plugin {plugin.name}", plugin.files):
            if plugin.detector(text):
                return plugin.name
    return None


def _detector(plugin: Any) -> Detector:
    if inspect.isclass(plugin):
        with reporting(f"could not build {plugin.__name__} with no arguments"):
            plugin = plugin()
    detector: Detector = getattr(plugin, "is_refusal", plugin)
    if not callable(detector):
        raise CodeError("a plugin is a function of the text, or has `is_refusal(text)`")
    # A coroutine object is true, so an async plugin would call every reply a refusal.
    if is_async(detector):
        raise CodeError("a plugin cannot be async")
    try:
        inspect.signature(detector).bind("")
    except TypeError:
        raise CodeError("a plugin takes one argument, the text") from None
    except ValueError:
        pass  # Some built-in functions have no signature to check.
    return detector
