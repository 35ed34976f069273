services:
  main:
    depends_on: [server]
  server:
    build: {context: ./server}
    environment: [STORE=/tmp/notes]
  legacy:
    image: legacy
