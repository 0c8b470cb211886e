"""Lets a child with no network make TCP connections to the hosts that it is granted.

The child lives in an empty network namespace, and that alone is what keeps it in. `syscalls`
tells us of each `connect`. If the host is granted, `namespace` puts a listener at that very
address inside, and `relay` carries the connection outside. `names` answers lookups with made-up
addresses, so a name leaves the machine only once it is granted.
"""
