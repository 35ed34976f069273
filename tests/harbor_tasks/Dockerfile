# Shared by the tasks, so that it is built once. The tests put it in place, with the base image of their engine.
FROM BASE
WORKDIR /app
