"""Who gets which role. `roles` names the roles, and `assignments` lists all that a config needs."""
