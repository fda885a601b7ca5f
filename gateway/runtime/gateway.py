"""One process's policy and background roles, whichever way the proxy is hosted."""

import secrets
from collections.abc import Sequence

from gateway.core.event import Event, Job
from gateway.inspection.masking import Masker
from gateway.policy.policy import Policy
from gateway.runtime import logs
from gateway.runtime.policy_file import read_policy
from gateway.runtime.services import Services
from gateway.runtime.settings import Settings, StartError, is_loopback
from gateway.scorers.base import SlowScorer


class Gateway:
    def __init__(self, settings: Settings, policy: Policy | None = None) -> None:
        self.settings = settings
        self.policy = policy = policy or read_policy(settings.config, settings.enforce)
        if "proxy" in settings.roles and not is_loopback(settings.host) and not policy.apps:
            raise StartError(
                f"listening on {settings.host} lets other machines in, so the policy has to give "
                'each app a token, as in apps: {support: {tokens: ["${SUPPORT_TOKEN}"]}}'
            )
        self.console_token = settings.console_token or secrets.token_urlsafe(24)
        scorers = dict.fromkeys(rule.scorer for rule in policy.rules)
        self._services = Services(
            data_dir=settings.data_dir,
            roles=settings.roles,
            redis_url=policy.redis_url,
            setting=policy.setting,
            slow=[named for named in scorers if isinstance(named.scorer, SlowScorer)],
            mask=Masker(policy.maskers).mask,
            console_host=settings.host,
            console_port=settings.console_port,
            console_token=self.console_token,
        )

    @property
    def console_port(self) -> int:
        return self._services.console_port

    def start(self) -> None:
        try:
            self._services.start()
        except (OSError, ValueError) as error:
            raise StartError(str(error)) from None

    def proxy_ready(self) -> None:
        self._services.proxy_ready()

    def record(self, event: Event, jobs: Sequence[Job]) -> None:
        self._services.publish(event, jobs)
        logs.exchange(event)

    def stop(self) -> None:
        self._services.stop()
        logs.flush()
