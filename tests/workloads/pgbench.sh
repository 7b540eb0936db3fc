#!/bin/sh
# Usage: pgbench.sh DIRECTORY PGBENCH-ARGUMENT...
# Starts PostgreSQL on a Unix socket in DIRECTORY, runs pgbench against it, and stops it.
set -eu
PATH=/usr/lib/postgresql/15/bin:$PATH
export PGHOST="$1" PGDATABASE=postgres LC_ALL=C
shift
cd "$PGHOST"

[ -d data ] || initdb --no-sync -D data
postgres -D data -k "$PGHOST" -c listen_addresses= -c fsync=off -c autovacuum=off 2>log &
server=$!
trap 'kill -INT $server; wait' EXIT
until pg_isready -q; do
    kill -0 $server
    sleep 0.01
done
pgbench "$@"
