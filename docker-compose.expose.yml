# Publishes the API to other machines. It then refuses to start until there is a key:
#   docker compose run --rm --no-deps api lipserve keys create
#   docker compose -f docker-compose.yml -f docker-compose.expose.yml up
services:
  api:
    command: [lipserve, serve]
    ports: !override
      - "${LIPSERVE_PUBLISH:-0.0.0.0}:${LIPSERVE_PORT:-8000}:8000"
