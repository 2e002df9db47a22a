# Add this file after compose.yml if the engine is Podman. Podman has another name for `systempaths`.
# Its default seccomp profile already allows what bubblewrap needs.
services:
  serve: &podman
    security_opt: !override
      - no-new-privileges:true
      - apparmor=unconfined
      - unmask=/proc/*

  worker: *podman
