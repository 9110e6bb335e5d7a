# For a host with an NVIDIA GPU. Without one, add docker-compose.cpu.yml.
name: lipserve

x-lipserve: &lipserve
  build: .
  init: true
  restart: unless-stopped
  environment:
    LIPSERVE_REDIS_URL: redis://redis:6379/0
  volumes:
    - data:/data
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *lipserve
    # Inside its container the API listens on every address. The port is published on loopback alone.
    command: [lipserve, serve, --allow-no-keys]
    ports:
      - "127.0.0.1:${LIPSERVE_PORT:-8000}:8000"

  worker:
    <<: *lipserve
    command: [lipserve, worker]
    shm_size: 1gb
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -m, worker.probe]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      timeout: 2s
      retries: 30

volumes:
  data:
  redis:
