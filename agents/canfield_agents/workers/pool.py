"""OLD: this package goes once players/networks/agent.py imports from `jobs.pool`."""

from canfield_agents.jobs.pool import can_travel as can_travel
