"""The web app: server-rendered pages, for people who have signed in."""
