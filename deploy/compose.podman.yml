# Add this file after compose.yml if the engine is Podman. Its own seccomp profile allows the sandbox's namespaces,
# and it has another name for `systempaths`.
services:
  serve: &podman
    security_opt: !override
      - no-new-privileges:true
      - apparmor=unconfined
      - unmask=/proc/*

  worker: *podman
