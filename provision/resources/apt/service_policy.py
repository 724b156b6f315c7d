"""`apt` with `policy_rc_d`, which decides whether packages may start their services while they are installed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provision.downloads.session import Session
from provision.model.errors import Unreachable

# This policy only speaks for an apt that has the variable, and otherwise leaves it to the host's own.
# So one that a power cut leaves behind keeps no service from starting.
_POLICY = """#!/bin/sh
[ -z "$PROVISION_POLICY_RC_D" ] || exit "$PROVISION_POLICY_RC_D"
[ ! -x /usr/sbin/policy-rc.d.provision-saved ] || exec /usr/sbin/policy-rc.d.provision-saved "$@"
"""
_PUT_IN_PLACE = """set -e; cd /usr/sbin
cat > policy-rc.d.provision-new; chmod 755 policy-rc.d.provision-new
if { [ -e policy-rc.d ] || [ -L policy-rc.d ]; } && ! grep -qs PROVISION_POLICY_RC_D policy-rc.d; then
    cp -a policy-rc.d policy-rc.d.provision-saved
fi
mv policy-rc.d.provision-new policy-rc.d"""
_TAKE_AWAY = """set -e; cd /usr/sbin
if [ -e policy-rc.d.provision-saved ] || [ -L policy-rc.d.provision-saved ]; then
    mv policy-rc.d.provision-saved policy-rc.d
else
    rm -f policy-rc.d
fi"""


@contextmanager
def service_policy(session: Session, status: int | None) -> Iterator[Session]:
    """Yield a session in which policy-rc.d exits with this status. None leaves the host's own policy."""
    if status is None:
        yield session
        return
    session.run_job(["sh", "-c", _PUT_IN_PLACE], stdin=_POLICY)
    try:
        yield replace(session, environment={**session.environment, "PROVISION_POLICY_RC_D": str(status)})
    finally:
        with suppress(Unreachable):
            session.run_job(["sh", "-c", _TAKE_AWAY])
