"""One process's policy and background roles, whichever way the proxy is hosted."""

import asyncio
import secrets
from collections.abc import Sequence

from gateway.core.event import Event, Job
from gateway.inspection.steps import Errand
from gateway.policy.policy import Policy
from gateway.runtime import logs
from gateway.runtime.policy_file import read_policy
from gateway.runtime.services import Services
from gateway.runtime.settings import Settings, StartError, is_loopback
from gateway.scorers.base import Failure
from gateway.scorers.extras import missing
from gateway.scorers.running import run


class Gateway:
    def __init__(self, settings: Settings, policy: Policy | None = None) -> None:
        self.settings = settings
        self.policy = policy = policy or read_policy(settings.config, settings.enforce)
        if "proxy" in settings.roles and not is_loopback(settings.host) and not policy.apps:
            raise StartError(
                f"listening on {settings.host} lets other machines in, so the policy has to give "
                'each app a token, as in apps: {support: {tokens: ["${SUPPORT_TOKEN}"]}}'
            )
        if "worker" in settings.roles and (lack := missing(rule.scorer for rule in policy.rules)):
            raise StartError(lack)
        self.console_token = settings.console_token or secrets.token_urlsafe(24)
        self._services = Services(settings, policy, self.console_token)
        self.judge_key = self._services.judge_key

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

    async def run_errand(self, errand: Errand) -> None:
        named = errand.named
        try:
            if errand.job is None:
                errand.scores = await run(named, errand.reply)
            else:
                async with asyncio.timeout(errand.wait):
                    report = await self._services.consult(errand.job, errand.wait)
                errand.scores = list(report.scores)
        except TimeoutError:
            errand.scores = [named.failure(Failure(f"it missed its wait of {errand.wait:g} s"))]
        except Exception as error:
            errand.scores = [named.failure(error)]
        except asyncio.CancelledError:
            errand.scores = [named.failure(Failure("the gateway shut down"))]

    def stop(self) -> None:
        self._services.stop()
        logs.flush()
