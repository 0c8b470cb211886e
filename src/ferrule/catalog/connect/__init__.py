"""Sets other agents up: the gateway in their files, and assigned skills in their folders.

An agent is connected if its file names the gateway, so a teammate's clone needs no other state.
"""
