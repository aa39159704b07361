"""The web port: pages, JSON API and login."""
