# A team's MongoDB and Omniboard. There are no default passwords: see docs/database.md.
#
# Both listen on this machine's loopback only. Reach them through SSH, or set ROLLBOOK_LISTEN to an
# address on a network that you trust, which opens MongoDB alone.

services:
  mongo:
    image: mongo:8.0
    restart: unless-stopped
    environment:
      MONGO_INITDB_ROOT_USERNAME: rollbook
      MONGO_INITDB_ROOT_PASSWORD: ${ROLLBOOK_MONGO_PASSWORD:?set it to the output of openssl rand -hex 24}
    ports:
      - "${ROLLBOOK_LISTEN:-127.0.0.1}:27017:27017"
    volumes:
      - runs:/data/db

  omniboard:
    image: node:20-slim
    restart: unless-stopped
    init: true
    depends_on: [mongo]
    working_dir: /board
    # The guard ends Omniboard when its standard input closes.
    stdin_open: true
    command:
      - sh
      - -c
      - >-
        npm install --ignore-scripts --no-audit --no-fund omniboard@2.16.1 &&
        exec node --require /guard.cjs node_modules/omniboard/dist/index.js
    environment:
      MONGO_URI: mongodb://rollbook:${ROLLBOOK_MONGO_PASSWORD:?}@mongo/rollbook?authSource=admin
      NODE_ENV: production
      ROLLBOOK_BOARD_TOKEN: ${ROLLBOOK_BOARD_TOKEN:?set it to the output of openssl rand -hex 24}
      # The container's own interface, which Docker publishes on loopback below.
      ROLLBOOK_BOARD_INTERFACE: 0.0.0.0
    ports:
      - "127.0.0.1:9000:9000"
    volumes:
      - ./omniboard_guard.cjs:/guard.cjs:ro
      - board:/board

volumes:
  runs:
  board:
