# Runs a throwaway PostgreSQL on $PORT, as whichever ordinary user starts it.
set -eu

# Debian keeps the server's programs off PATH.
for bin in /usr/lib/postgresql/*/bin; do PATH="$bin:$PATH"; done

# Not in the workspace, which the `postgres` user may be unable to write to.
data=$(mktemp -d "${TMPDIR:-/tmp}/items-db.XXXXXX")
cd "$data"
initdb --pgdata="$data" --username="$PGUSER" --auth=trust --encoding=UTF8 --no-locale --no-sync

# No Unix socket: its usual folder belongs to another user.
exec postgres -D "$data" -h 127.0.0.1 -p "$PORT" -c unix_socket_directories= -c fsync=off
