"""Switches to another user, which only a supervisor that is root can do."""

from __future__ import annotations

import os
from contextlib import contextmanager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Account:
    """The ids, groups and home of `user`: a name or a number, with or without `:GROUP`.

    Raises KeyError for an unknown name.
    """

    def __init__(self, user: str) -> None:
        import grp
        import pwd

        name, _, group = user.partition(":")
        self.uid = int(name) if name.isdigit() else pwd.getpwnam(name).pw_uid
        # As on Docker, a number needs no entry in /etc/passwd.
        self.name = name
        self.home = "/"
        self.gid = 0
        for entry in pwd.getpwall():
            if entry.pw_uid == self.uid:
                self.name = entry.pw_name
                self.home = entry.pw_dir
                self.gid = entry.pw_gid
                break
        if group:
            self.gid = int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
        self.groups = os.getgrouplist(self.name, self.gid)


def switch_user(user: str) -> Account:
    """Switch this process to `user` permanently."""
    account = Account(user)
    os.setgroups(account.groups)
    os.setgid(account.gid)
    os.setuid(account.uid)
    return account


@contextmanager
def acting_as(user: str | None) -> Iterator[None]:
    """Open files with the rights of `user` during the block."""
    if not user or os.getuid() != 0:
        yield
        return
    account = Account(user)
    gid = os.getegid()
    groups = os.getgroups()
    try:
        os.setgroups(account.groups)
        os.setegid(account.gid)
        os.seteuid(account.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
