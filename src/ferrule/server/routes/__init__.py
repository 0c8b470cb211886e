"""The HTTP API, one module for each kind of thing."""

from ferrule.server.routes import projects, schedules, sessions

ENDPOINTS = (*projects.ENDPOINTS, *sessions.ENDPOINTS, *schedules.ENDPOINTS)
