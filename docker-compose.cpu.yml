# docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
services:
  worker:
    deploy: !reset null
    environment:
      LIPSERVE_DEVICE: cpu
