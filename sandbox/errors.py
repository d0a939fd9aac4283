"""Explain why a sandbox could not be set up, and what to do about it."""


class SandboxError(Exception):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


_APPARMOR = (
    "on Ubuntu 24.04 and later, AppArmor restricts user namespaces: load its bwrap-userns-restrict "
    "profile, or set kernel.apparmor_restrict_unprivileged_userns=0"
)
_STEPS = (
    (
        "loopback",
        ("loopback",),
        f"{_APPARMOR}; or pass --weaken network, which the manifest records",
    ),
    ("id map", ("uid map", "gid map", "setgroups"), _APPARMOR),
    (
        "/proc mount",
        ("mount proc",),
        "in Docker, add --security-opt systempaths=unconfined; "
        "or pass --weaken proc, which the manifest records",
    ),
    (
        "namespace",
        ("namespace", "make / slave"),
        "allow user namespaces (user.max_user_namespaces, kernel.unprivileged_userns_clone); "
        "in Docker, add --security-opt seccomp=unconfined --security-opt apparmor=unconfined",
    ),
)


def diagnose(output: str) -> SandboxError:
    """Return an error that names the failed step, from bubblewrap's last line."""
    said = next((line for line in reversed(output.splitlines()) if line.strip()), "no message")
    step, remedy = next(
        ((step, remedy) for step, signs, remedy in _STEPS if any(sign in said for sign in signs)),
        ("start", "check that the store's file system allows running programs"),
    )
    return SandboxError(f"the sandbox failed at its {step} step: {said}", remedy)
