"""The files in /etc that programs expect of a system, which the sandbox and an image both have."""

from store.base.templates import template_path

# Each is taken from the package that holds this path in its prefix.
ETC_FILES = (
    "etc/protocols",
    "etc/rpc",
    "etc/services",
    "etc/ssl/cert.pem",
    "etc/ssl/certs/ca-certificates.crt",
)
# Short tables of the best-known numbers, for a platform whose registry has no package with them.
FALLBACK_FILES = {f"etc/{name}": template_path("views", name) for name in ("protocols", "services")}
