# The steps to run this are in docs/deploy.md.
name: nitless

x-nitless: &nitless
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: [BASE] # Optional, from deploy/.env.
  env_file:
    - path: nitless.env
      required: false # The web app can set up the forge and the model too.
  environment:
    NITLESS_DATABASE_URL: postgresql://nitless:${POSTGRES_PASSWORD:?Set it in deploy/.env}@postgres/nitless
    NITLESS_STORAGE_KEY: ${NITLESS_STORAGE_KEY:?Set it in deploy/.env}
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s # Longer than drain_seconds.
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # The sandbox needs these three, and no capability. Without them, reviews work but checks and sessions do not.
    - seccomp=seccomp.json # To create namespaces.
    - apparmor=unconfined # To mount inside them.
    - systempaths=unconfined # To mount a /proc of its own.

services:
  serve:
    <<: *nitless
    ports: ["127.0.0.1:8080:8080"] # Put a proxy with TLS in front.
    volumes: ["data:/data"]

  worker:
    <<: *nitless
    command: [worker, --port, "8080"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: nitless
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nitless]
      interval: 3s
      retries: 20
    restart: unless-stopped

volumes:
  data:
  postgres:
