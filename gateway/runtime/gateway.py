"""One process's policy, data folder and background roles, whichever way the proxy is hosted."""

import asyncio
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import structlog

from gateway.core.event import Event, Job
from gateway.core.score import Score
from gateway.core.status import Status
from gateway.engine.events import ScoreRequest
from gateway.policy.mistakes import PolicyError
from gateway.policy.mode import exceptions_to_mode
from gateway.policy.otlp import missing_sdk
from gateway.policy.policy import Policy
from gateway.runtime import logs
from gateway.runtime.policy_file import (
    DEFAULT_PATH,
    FileWatcher,
    PolicyText,
    policy_path,
    read_text,
)
from gateway.runtime.services import Services
from gateway.runtime.settings import Settings, StartError, is_loopback
from gateway.scorers import prompt_leak
from gateway.scorers.base import Failure
from gateway.scorers.extras import missing
from gateway.scorers.masking import Masker
from gateway.scorers.running import run

_ERROR_CHARS = 2000
_KEY_FILE = "hash.key"
_NEW_KEY = (
    "the hash key is new, so no digest under 'allow' can match. "
    "Set SCOREGATE_HASH_KEY to the key that made them"
)
_OURS = ("*.sqlite3*", "ca", "exec.log", "lost+found", f"{_KEY_FILE}*")

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class ParentProcess:
    """What one of several proxy processes takes from the process that started it."""

    policy: PolicyText
    hash_key: bytes = field(repr=False)
    send_status: Callable[[Status], object]


class Gateway:
    """Loads and reloads the policy, and is the proxy's way to the background roles."""

    def __init__(
        self, settings: Settings, policy: Policy | None = None, parent: ParentProcess | None = None
    ) -> None:
        self.settings, self._parent = settings, parent
        takes_file = not (policy or parent or settings.preset)
        # The watcher comes first, so that no change is missed.
        self._watcher = FileWatcher(settings.config or DEFAULT_PATH) if takes_file else None
        self._path = policy_path(settings.config) if takes_file else None
        self.text = parent.policy if parent else read_text(self._path, self.settings.preset)
        """The text of the policy in force, unless a loaded policy was given."""
        self.on_reload: Callable[[PolicyText], None] = lambda text: None
        self.policy = policy = policy or self.text.load(settings.enforce)
        """The policy in force. A reload replaces it, so an exchange reads this once."""
        self._check(policy)
        self.hash_key = parent.hash_key if parent else b""
        self.console_token = settings.console_token or secrets.token_urlsafe(24)
        self.services = Services(
            settings, policy, self.console_token, parent.send_status if parent else None
        )
        self.judge_key = self.services.judge_key
        self.stats, self.state = self.services.stats, self.services.state
        self.proxy_ready = self.services.proxy_ready

    @property
    def console_port(self) -> int:
        return self.services.console_port

    def start(self) -> None:
        try:
            folder, key = self.settings.data_dir, self.settings.hash_key
            if not self._parent:
                make_private(folder)
                scorers = self.policy.scorers_with_digests()
                if scorers and not existing_hash_key(self.settings):
                    log.warning(_NEW_KEY, scorers=", ".join(scorers))
                self.hash_key = key.encode() if key else hash_key(folder)
            self.policy.use_hash_key(self.hash_key)
            self.services.start(self.hash_key)
        except (OSError, ValueError) as error:
            raise StartError(str(error)) from None
        if "proxy" in self.settings.roles:
            prompt_leak.warm_up()
        if self._watcher:
            self._watcher.start(self.reload if self._path else self._note_unloaded_policy)

    def record(self, event: Event, jobs: Sequence[Job]) -> None:
        self.services.publish(event, jobs)
        logs.exchange(event)

    async def score(self, request: ScoreRequest) -> Sequence[Score]:
        """Run a scorer for an exchange: in a thread, or by a worker if it is slow."""
        if request.job is None:
            return await run(request.configured, request.reply)
        try:
            async with asyncio.timeout(request.wait):
                return (await self.services.consult(request.job, request.wait)).scores
        except TimeoutError:
            raise Failure(f"it missed its wait of {request.wait:g} s") from None

    def stop(self) -> None:
        if self._watcher:
            self._watcher.stop()
        self.services.stop()
        logs.flush()

    def _check(self, policy: Policy) -> None:
        roles, host = self.settings.roles, self.settings.host
        if "proxy" in roles and not is_loopback(host) and not policy.apps:
            raise StartError(
                f"listening on {host} lets other machines in, so the policy has to give "
                'each app a token, as in apps: {support: {tokens: ["${SUPPORT_TOKEN}"]}}'
            )
        scorers = (rule.scorer for rule in policy.rules)
        if lack := missing(scorers, slow="worker" in roles, fast="proxy" in roles):
            raise StartError(lack)
        if "console" in roles and (lack := missing_sdk(policy.otlp)):
            raise StartError(lack)

    def _note_unloaded_policy(self) -> None:
        """Tell of a policy file that has appeared since the start under the built-in policy."""
        path = str(DEFAULT_PATH.absolute()) if DEFAULT_PATH.exists() else None
        if path and not self.stats.unloaded_policy:
            log.warning(
                "a policy file was written after the start, and is not in force",
                file=path,
                fix="a restart will load it",
            )
        self.stats.unloaded_policy = path

    def reload(self, text: PolicyText | None = None) -> None:
        """Reload the policy from its file, or from the text that the parent has accepted."""
        stats = self.stats
        try:
            text = text or read_text(self._path, self.settings.preset)
            policy = text.load(self.settings.enforce)
            self._check(policy)
            if policy.redis_url != self.policy.redis_url:
                raise StartError("redis_url has changed, which takes a restart.")
            if policy.store_url != self.policy.store_url:
                raise StartError("store_url has changed, which takes a restart.")
            policy.use_hash_key(self.hash_key)
            self.services.adopt(policy)
        except Exception as error:
            known = isinstance(error, PolicyError | StartError)
            cause = str(error) if known else f"loading it raised {type(error).__name__}"
            stats.policy_error = Masker(self.policy.maskers).mask(cause)[:_ERROR_CHARS]
            stats.failed_reloads += 1
            log.error("policy not reloaded", in_force=stats.policy, cause=stats.policy_error)
            return
        self.policy, stats.policy, stats.policy_error = policy, policy.hash, None
        self.text = text
        self.on_reload(text)
        if self._parent:  # The parent has counted this change, and logged it.
            return
        stats.reloads += 1
        mode = "enforce" if policy.enforced else "shadow"
        if exceptions := exceptions_to_mode(policy):
            mode += f", but {exceptions}"
        log.info("policy reloaded", policy=policy.hash, mode=mode, rules=len(policy.rules))


def make_private(folder: Path) -> None:
    """A folder that holds other things too, such as a project's, keeps its mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not folder.stat().st_mode & 0o077:
        return
    if all(any(fnmatch(path.name, name) for name in _OURS) for path in folder.iterdir()):
        with suppress(PermissionError):  # A mounted volume can belong to someone else.
            folder.chmod(0o700)
            return
    log.warning("others can list the data folder, though not read its files", folder=str(folder))


def existing_hash_key(settings: Settings) -> bytes | None:
    """The key that a gateway with these settings would use, unless it has yet to make one."""
    if settings.hash_key:
        return settings.hash_key.encode()
    try:
        return hash_key(settings.data_dir) if (settings.data_dir / _KEY_FILE).exists() else None
    except (OSError, ValueError) as error:
        raise StartError(str(error)) from None


def hash_key(folder: Path) -> bytes:
    path = folder / _KEY_FILE
    if not path.exists():
        # Linked into place whole, since several processes can start at once.
        with tempfile.NamedTemporaryFile(prefix=_KEY_FILE, dir=folder) as draft:
            draft.write(secrets.token_hex(32).encode())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    key = path.read_bytes().strip()
    # A key that was made here is 64 hex digits. An operator's own can be any other text.
    if re.fullmatch(rb"[0-9a-f]{0,63}", key) or not re.fullmatch(rb"[ -~]+", key):
        raise ValueError(
            f"{path} is {'damaged' if key else 'empty'}: restore it from a backup, or give the key "
            "in SCOREGATE_HASH_KEY. Or delete it, and a new key is made, which ends all lockouts."
        )
    return key
