# ColonoQ on PostgreSQL and Redis. See docs/administrators/installation.md.
name: colonoq

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-colonoq: &colonoq
  <<: *confined
  # One image for every service, so that none is left on an earlier release. `migrate` builds it.
  image: colonoq:local
  pull_policy: never
  init: true
  environment:
    COLONOQ_DATA_DIR: /data
    COLONOQ_URL: ${COLONOQ_URL:-http://127.0.0.1:${WEB_PORT:-8000}}
    DATABASE_URL: postgres://colonoq:${POSTGRES_PASSWORD:?Put a new POSTGRES_PASSWORD in .env}@database/colonoq
    REDIS_URL: redis://:${REDIS_PASSWORD:?Put a new REDIS_PASSWORD in .env}@broker
  # Every other setting comes from here.
  env_file:
    - path: .env
      required: false
  volumes:
    - data:/data
    - weights:/weights
    # The host's time zone, where the image's TZ looks for it. At /etc/localtime, which is a link,
    # it would replace the rules of UTC.
    - type: bind
      source: /etc/localtime
      target: /run/host/localtime
      read_only: true
      bind:
        create_host_path: false
  depends_on:
    migrate:
      condition: service_completed_successfully
    broker:
      condition: service_healthy

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 60s

x-worker: &worker
  <<: *colonoq
  stop_grace_period: 30s
  healthcheck:
    <<: *check
    test: [CMD, colonoq, healthcheck, worker]

# Naming `video`, for NVIDIA's decoder, turns off the two that are otherwise the default.
x-gpu: &gpu
  driver: nvidia
  capabilities: [gpu, compute, utility, video]

services:
  migrate:
    <<: *colonoq
    build: .
    command: [migrate]
    restart: "no"
    depends_on:
      database:
        condition: service_healthy

  web:
    <<: *colonoq
    command: [web, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:${WEB_PORT:-8000}:8000
    healthcheck:
      <<: *check
      test: [CMD, colonoq, healthcheck, web]

  # For GPU workers, put COMPOSE_PROFILES=gpu (or two-gpus) in .env, where every command finds it,
  # and CPU_WORKER_QUEUES=cpu, so that videos are left to them.
  worker:
    <<: *worker
    command: [worker, --queues, "${CPU_WORKER_QUEUES:-gpu,cpu}"]

  gpu-worker-0:
    <<: *worker
    profiles: [gpu, two-gpus]
    command: [worker, --queues, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { <<: *gpu, device_ids: ["0"] }

  gpu-worker-1:
    <<: *worker
    profiles: [two-gpus]
    command: [worker, --queues, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { <<: *gpu, device_ids: ["1"] }

  sweep:
    <<: *colonoq
    command: [sweep]
    healthcheck:
      <<: *check
      test: [CMD, colonoq, healthcheck, sweep]

  database:
    <<: *confined
    image: postgres:17
    user: postgres
    shm_size: 256mb
    environment:
      POSTGRES_USER: colonoq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a new POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, colonoq]
      interval: 5s
      start_period: 60s

  broker:
    <<: *confined
    image: redis:7
    user: redis
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?Put a new REDIS_PASSWORD in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Put a new REDIS_PASSWORD in .env}
    volumes:
      - broker:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s

volumes:
  data:
  weights:
  database:
  broker:
