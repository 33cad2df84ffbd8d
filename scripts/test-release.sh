#!/usr/bin/env bash
# The release tier: the binary from the .deb, and one that `go install` makes
# from a fresh clone, each know their version and run the demo outside the
# checkout. Both are built from the last commit, for this machine only.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

need_debian
git -C "$REPO" rev-parse --quiet --verify HEAD >/dev/null || cannot_run "this is not a git checkout"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect_version BINARY TEXT
expect_version() {
	local said
	said=$("$1" version)
	[[ $said == *"$2"* ]] || die "$1 says '$said', not $2"
}

git -c advice.detachedHead=false clone --quiet "$REPO" "$work/clone"
cd "$work/clone"
! grep -q '^replace' go.mod || die "go install refuses a module whose go.mod has a replace directive"

version=$(scripts/dist.sh "$work/dist" "linux/$(go env GOARCH)")
(cd "$work/dist" && sha256sum --quiet --check SHA256SUMS)
dpkg-deb --extract "$work"/dist/*.deb "$work/deb"
packaged=$work/deb/usr/bin/sandform
! ldd "$packaged" &>/dev/null || die "the packaged binary is not static"
expect_version "$packaged" "${version#v}"

# Go stamps the version from git, unless this machine's GOFLAGS turn that off.
GOBIN=$work/bin go install -buildvcs=true .
installed=$work/bin/sandform
stamped=$(go version -m "$installed" | awk '$1 == "mod" { print $3 }')
[[ $stamped == v* ]] || die "go install recorded the version '$stamped'"
expect_version "$installed" "${stamped#v}"

cd "$work"
rm -rf clone
# shellcheck disable=SC2016 # The inner shell expands these.
"$REPO/scripts/engine.sh" run --bare 26.1 sh -ec 'for binary; do "$0" "$binary"; done' \
	"$REPO/scripts/demo.sh" "$packaged" "$installed"
say "release: the packaged and the installed binary both ran the demo"
