# PHOTOS=~/Pictures INTARSIA_TOKEN=$(openssl rand -hex 16) docker compose up
services:
  intarsia:
    build: .
    image: intarsia:1.0.0
    command: [serve, /photos]
    environment:
      INTARSIA_TOKEN: ${INTARSIA_TOKEN:?set a token of 16 characters or more}
      # Passed on if it is set. `none` needs no download.
      INTARSIA_MODEL:
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    volumes:
      - ${PHOTOS:?name a folder of pictures}:/photos:ro
      # The collection, and the models under cache/.
      - data:/data
      - /tmp
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
volumes:
  data:
