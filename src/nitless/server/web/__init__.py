"""The web app: pages drawn on the server, for people who have signed in."""
