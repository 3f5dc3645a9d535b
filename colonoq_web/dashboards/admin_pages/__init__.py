"""The Admin menu: users, tokens, sites, physicians, guidelines, jobs and the access log."""
