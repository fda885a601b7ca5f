"""Loading the user's code, and keeping its source so that another process can load the same."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


class CodeError(ValueError):
    """Code that cannot be used, and why. It is raised at load, before any text is scored."""


class ModuleSource(SourceFileLoader):
    """Loads a module from these bytes, whatever its file or cached bytecode holds by now."""

    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self.text = text

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)

    def spec(self) -> ModuleSpec:
        spec = spec_from_file_location(self.name, self.path, loader=self)
        assert spec is not None
        return spec


class _Finder(MetaPathFinder):
    """Makes `import` use the kept sources in place of the modules' files."""

    def __init__(self, sources: Sequence[ModuleSource]) -> None:
        self._sources = {source.name: source for source in sources}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return self._sources[fullname].spec() if fullname in self._sources else None


@dataclass(frozen=True, slots=True)
class Code:
    """An object in the user's code, with the sources that a child process loads it from."""

    module: str
    name: str
    sources: tuple[ModuleSource, ...]
    """The sources of the module that was named, and of the one that defines the object."""
    version: str = ""

    @property
    def digest(self) -> str:
        digests = (hashlib.sha256(source.text).hexdigest() for source in self.sources)
        return " ".join([*digests, self.version])

    @property
    def files(self) -> list[str]:
        return [source.path for source in self.sources]

    def restore(self) -> Any:
        """Import the object from the kept sources. Call this in a fresh process."""
        sys.meta_path.insert(0, _Finder(self.sources))
        return attrgetter(self.name)(importlib.import_module(self.module))


def load(reference: str, folder: Path | None = None) -> tuple[Any, Code]:
    """Takes `module:name`, or `file.py:name` with the file relative to `folder`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise CodeError(f"write `module:name` or `file.py:name`, not `{reference}`")
    path = (folder / where).resolve() if folder and where.lower().endswith(".py") else None
    if path and not path.is_file():
        raise CodeError(f"there is no file {path}")
    # Last, so that the user's other files can be imported but hide no installed package.
    if folder and (beside := str(path.parent if path else folder.resolve())) not in sys.path:
        sys.path.append(beside)
    with reporting(f"could not load {where}"):
        module = _run_file(path) if path else _import(where)
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        raise CodeError(f"{where} has no `{name}`") from None
    home = sys.modules.get(getattr(found, "__module__", ""), module)
    sources = tuple(filter(None, map(_source, dict.fromkeys([module, home]))))
    version = "" if path else _version(where.partition(".")[0])
    return found, Code(module.__name__, name, sources, version)


@contextmanager
def reporting(what: str, args: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Run the user's code at load. What it prints stays out of a command's own output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        message = str(error)
        for key, value in (args or {}).items():  # Any of them may be a credential.
            if isinstance(value, str) and len(value) >= 8:
                message = message.replace(value, f"<{key}>")
        raise CodeError(f"{what}: {type(error).__name__}: {message}") from None


def describe(error: BaseException, files: Sequence[str]) -> str:
    """An error's type and place. Never its message, which can quote the text being scored."""
    places = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in files
    ]
    return type(error).__name__ + "".join(places[-1:])


def _run_file(path: Path) -> ModuleType:
    text = path.read_bytes()
    name = "scoregate_own_" + hashlib.sha256(bytes(path) + text).hexdigest()
    return sys.modules.get(name) or _run(ModuleSource(name, str(path), text))


_imported: dict[str, bytes] = {}


def _import(name: str) -> ModuleType:
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    # After an edit, the signature that is checked has to be that of the code that will run.
    if (source := _source(module)) and _imported.setdefault(name, source.text) != source.text:
        module = _run(source)
        _imported[name] = source.text
    return module


def _run(source: ModuleSource) -> ModuleType:
    # Dataclasses look their module up while it is still running.
    module = sys.modules[source.name] = module_from_spec(source.spec())
    try:
        source.exec_module(module)
    except BaseException:
        del sys.modules[source.name]
        raise
    return module


def _source(module: ModuleType) -> ModuleSource | None:
    loader = getattr(module, "__loader__", None)
    if isinstance(loader, ModuleSource) and module.__name__ not in _imported:
        return loader
    path = getattr(module, "__file__", None) or ""
    if path.endswith(".py") and Path(path).is_file():
        return ModuleSource(module.__name__, path, Path(path).read_bytes())
    return None


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        names = metadata.packages_distributions().get(package, ())
        return " ".join(map(metadata.version, sorted(set(names))))
