# Add this file after compose.yml if the engine is Podman. Podman has another name for `systempaths`.
# It cannot take a seccomp profile from Docker Compose, and its own stops bubblewrap. A sandbox keeps its own filter.
services:
  serve: &podman
    security_opt: !override
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - unmask=/proc/*

  worker: *podman
