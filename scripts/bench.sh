#!/usr/bin/env bash
# Times sandform beside Docker Compose and a bare API client, on a private
# engine. Arguments go to test/bench, such as -rounds 3 or -only chain.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

conda_env compose docker-compose=5.5
compose=$(find "$CACHE/conda/compose/" -name docker-compose -executable -not -type d -print -quit)
cd "$REPO"
go build -o bin/ . ./test/bench
say "$("$compose" version); $(nproc) cores"
scripts/engine.sh run --bare 26.1 bin/bench -sandform "$REPO/bin/sandform" -compose "$compose" "$@"
