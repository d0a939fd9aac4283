"""Run all of `store doctor`'s checks."""

from derivations.errors import Error
from store.context import Context
from store.doctor import binary_caches, file_systems, gpus, host
from store.doctor.check_result import Diagnosis, failed

_CHECKS = {
    "sandbox": host.sandbox,
    "limits": host.limits,
    "file system": file_systems.file_system,
    "disk": file_systems.space,
    "local cache": file_systems.local_cache,
    "references": file_systems.references,
    "caches": binary_caches.pulling,
    "pushing": binary_caches.pushing,
    "gpus": gpus.gpus,
}


def examine(context: Context) -> list[Diagnosis]:
    """Run every check and return the findings. A check that raises an error counts as a problem."""
    findings: list[Diagnosis] = []
    for name, check in _CHECKS.items():
        try:
            for finding in check(context):
                findings.append(finding)
        except Error as error:
            findings.append(failed(name, error))
        except OSError as error:
            text = f"{error.filename or context.store.root}: {error.strerror}"
            remedy = "STORE_ROOT and STORE_CACHE must be directories that you can write to"
            findings.append(Diagnosis(name, "problem", text, remedy))
    return findings
