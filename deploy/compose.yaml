# Before the first start, from this folder:
#   docker compose run --rm qa-monitor users add NAME --role administrator
name: qa-monitor

services:
  qa-monitor:
    image: qa-monitor
    pull_policy: never
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # A container's own clock is in UTC, which would put exams on the wrong day.
      QA_MONITOR_TIME_ZONE: ${TIME_ZONE:?Set TIME_ZONE in deploy/.env, such as Europe/Oslo}
      QA_MONITOR_WEB_URL: ${WEB_URL:-http://localhost:8501}
    ports:
      - ${DICOM_ADDRESS:-127.0.0.1}:11112:11112
      - ${WEB_ADDRESS:-127.0.0.1}:8501:8501
    volumes:
      - data:/var/lib/qa-monitor
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    ulimits:
      core: 0

volumes:
  data:
