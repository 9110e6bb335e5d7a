# For a host with an NVIDIA GPU of compute capability 7.5 or later, and driver 580 or later.
# Without one, add docker-compose.cpu.yml. Put LIPSERVE_* settings in a file named .env beside this one.
name: lipserve

x-lipserve: &lipserve
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  # These win over .env, because the volume, the published port and the Redis service depend on them.
  environment: &fixed
    LIPSERVE_REDIS_URL: redis://redis:6379/0
    LIPSERVE_DATA_DIR: /data
    LIPSERVE_HOST: 0.0.0.0
    LIPSERVE_PORT: "8000"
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
    environment:
      <<: *fixed
      # With cuda, a worker whose GPU cannot be used stops and says why.
      LIPSERVE_DEVICE: ${LIPSERVE_DEVICE:-cuda}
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
