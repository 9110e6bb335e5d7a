# Publishes the API to other machines. It then refuses to start until there is a key:
#   docker compose run --rm --no-deps api lipserve keys create
#   docker compose -f docker-compose.yml -f docker-compose.expose.yml up
services:
  api:
    command: [lipserve, serve]
    environment:
      # A setting in .env must not open the published API to everyone.
      LIPSERVE_ALLOW_NO_KEYS: "false"
    ports: !override
      - "${LIPSERVE_PUBLISH:-0.0.0.0}:${LIPSERVE_PORT:-8000}:8000"
