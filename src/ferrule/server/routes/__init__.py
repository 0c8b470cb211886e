"""The HTTP API, one module for each kind of thing."""

from ferrule.server.routes import capabilities, marketplaces, projects, schedules, sessions

ENDPOINTS = (
    *projects.ENDPOINTS,
    *capabilities.ENDPOINTS,
    *marketplaces.ENDPOINTS,
    *sessions.ENDPOINTS,
    *schedules.ENDPOINTS,
)
