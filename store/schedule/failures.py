"""The builds of one command that failed, and those that could not start because of them."""

import os
from collections import defaultdict
from collections.abc import Sequence

from derivations.derivation import Step
from derivations.errors import Error
from derivations.graph_walk import nearest_first
from derivations.url_parsing import without_logins
from store.context import Context
from store.errors import StoreError


class Failures:
    def __init__(self, context: Context, steps: Sequence[Step]) -> None:
        self._context = context
        self._steps = steps
        self._failed: dict[Step, Error] = {}
        self._skipped: set[Step] = set()
        self._users: dict[Step, list[Step]] = defaultdict(list)
        for user in steps:
            for needed in user.needs():
                self._users[needed].append(user)

    def add(self, step: Step, error: Error) -> list[Step]:
        """Record that the build `step` failed, and return the builds that can no longer start.

        Raises `error` at once unless the settings say to keep going.
        """
        self._failed[step] = error
        if not self._context.settings.keep_going:
            error.details["failed"] = self._failures()
            raise error
        hint = error.hint and f"\nhint: {error.hint}"
        self._context.reporter.event(step.name, f"error: {error.message}{hint}")
        blocked = nearest_first([step], self._users_left)[1:]
        self._skipped.update(blocked)
        return blocked

    def _users_left(self, step: Step) -> list[Step]:
        return [user for user in self._users[step] if user not in self._skipped]

    def sum_up(self) -> None:
        if not self._failed:
            return
        made = [s.path for s in self._steps if s not in self._failed and s not in self._skipped]
        lines = [f"{len(self._failed)} failed, {len(self._skipped)} skipped, {len(made)} made"]
        for step, error in self._failed.items():
            cause = getattr(error, "cause", "") or error.message.partition("\n")[0]
            lines.append(f"  failed: {step.name}: {cause.strip()}")
        if self._skipped:
            names = [step.name for step in self._steps if step in self._skipped]
            lines.append(f"  skipped: {', '.join(names)}")
        whole = StoreError("some-failed", "\n".join(lines), next(iter(self._failed.values())).hint)
        skipped = [step.path for step in self._steps if step in self._skipped]
        whole.details = {"made": made, "skipped": skipped, "failed": self._failures()}
        raise whole

    def _failures(self) -> list[dict[str, str]]:
        logs = {step: self._context.store.log_file(step.path) for step in self._failed}
        return [
            {
                "path": step.path,
                "reason": error.reason,
                "message": without_logins(error.message),
                "log": logs[step] if os.path.exists(logs[step]) else "",
            }
            for step, error in self._failed.items()
        ]
