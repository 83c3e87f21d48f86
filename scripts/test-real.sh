#!/bin/sh
# Usage: npm run test:real -- PLATFORM [flags of `image create`]. The name of an image that is built will do too.
set -eu
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || { echo 'Usage: npm run test:real -- PLATFORM [flags of "gilt image create"]' >&2; exit 2; }
npm run --silent build
node dist/gilt.cjs image info "$1" >/dev/null 2>&1 || node dist/gilt.cjs image create "$@"
GILT_TEST_IMAGE=$1 exec npx vitest run --config test/real/vitest.config.ts
