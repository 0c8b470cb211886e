"""Says why bubblewrap does not work on this system, and what mends that."""

import os
from contextlib import suppress
from pathlib import Path

NOT_INSTALLED = "bwrap is not installed"
ROOT = Path("/")

_INSTALLERS = {
    "usr/bin/apt-get": "apt-get install",
    "usr/bin/dnf": "dnf install",
    "usr/bin/pacman": "pacman -S",
    "usr/bin/zypper": "zypper install",
    "sbin/apk": "apk add",
}
_PROFILE = "bwrap-userns-restrict"
_SWITCHES = {"kernel/unprivileged_userns_clone": 1, "user/max_user_namespaces": 15_000}


def remedy(fault: str) -> str:
    """`fault` is what the probe of bubblewrap gave."""
    sudo = "sudo " if os.geteuid() else ""
    obstacle = _obstacle(sudo)
    if fault != NOT_INSTALLED:
        return f"Bubblewrap is installed, but fails ({fault}). " + (
            obstacle or "Allow it user namespaces."
        )
    installer = next((it for path, it in _INSTALLERS.items() if (ROOT / path).exists()), None)
    how = f" with `{sudo}{installer} bubblewrap`" if installer else ""
    return f"Install bubblewrap{how}. {obstacle}".strip()


def _obstacle(sudo: str) -> str:
    """What keeps programs from making namespaces here, with its cure, or nothing."""
    if any((ROOT / mark).exists() for mark in (".dockerenv", "run/.containerenv")) or (
        "KUBERNETES_SERVICE_HOST" in os.environ
    ):
        return (
            "This is a container, and by default those forbid namespaces. To allow them, which "
            "loosens the container itself, start it with `--security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`, as a user "
            "other than root."
        )
    if _setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            "AppArmor denies it user namespaces, as Ubuntu 24.04 does by default. Allow them "
            f"with `{sudo}apt-get install apparmor-profiles && {sudo}cp "
            f"/usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/ && "
            f"{sudo}apparmor_parser -r /etc/apparmor.d/{_PROFILE}`."
        )
    for name, value in _SWITCHES.items():
        if _setting(name) == "0":
            command = f"{sudo}sysctl -w {name.replace('/', '.')}={value}"
            return f"The kernel has user namespaces turned off. Turn them on with `{command}`."
    return ""


def _setting(name: str) -> str:
    with suppress(OSError):
        return (ROOT / "proc/sys" / name).read_text().strip()
    return ""
