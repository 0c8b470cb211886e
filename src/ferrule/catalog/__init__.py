"""The capability catalog. `service.Catalog` is the one install service behind every front end.

Nothing is imported here, because each turn reads `assigned` and needs none of the rest.
"""
