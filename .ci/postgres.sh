# Source this file to start a temporary PostgreSQL server on loopback until the shell exits.
# It sets COVEY_TEST_POSTGRES, without which the tests of score.sql on PostgreSQL are skipped.
postgres_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
postgres_directory=$(mktemp -d)
postgres_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
postgres_runner=()
if [ "$(id -u)" = 0 ]; then  # PostgreSQL does not run as root.
  postgres_runner=(runuser -u postgres --)
  chown postgres "$postgres_directory"
fi

run_postgres_tool() {
  (cd "$postgres_directory" && "${postgres_runner[@]}" "$postgres_bin/$1" -D data "${@:2}" >/dev/null)
}

trap 'run_postgres_tool pg_ctl --mode=immediate stop; rm -rf "$postgres_directory"' EXIT
run_postgres_tool initdb --username=covey --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync
run_postgres_tool pg_ctl --log=log --wait start \
  -o "-h 127.0.0.1 -p $postgres_port -c unix_socket_directories= -c fsync=off"
export COVEY_TEST_POSTGRES="postgresql://covey@127.0.0.1:$postgres_port/postgres"
