"""The HTTP API, one module for each kind of thing."""

from ferrule.server.routes import (
    capabilities,
    connections,
    history,
    imports,
    listing,
    marketplaces,
    projects,
    schedules,
    secrets,
    sessions,
    slow,
    usage,
)

ENDPOINTS = (
    *projects.ENDPOINTS,
    *capabilities.ENDPOINTS,
    *slow.ENDPOINTS,
    *marketplaces.ENDPOINTS,
    *imports.ENDPOINTS,
    *connections.ENDPOINTS,
    *secrets.ENDPOINTS,
    *sessions.ENDPOINTS,
    *listing.ENDPOINTS,
    *history.ENDPOINTS,
    *schedules.ENDPOINTS,
    *usage.ENDPOINTS,
)
