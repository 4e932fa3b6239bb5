#!/bin/sh
# Stands in for the billing team's release: puts modules/ into a git repository, published.git, under the tag v1.0.0.
set -eu
cd "$(dirname "$0")"
export GIT_DIR=published.git
git init --quiet --bare
git --work-tree=modules add billing login
git --work-tree=modules diff --cached --quiet ||
	git --work-tree=modules -c user.name=billing -c user.email=billing@example.com -c commit.gpgSign=false \
		commit --quiet --message "Release the billing module"
git -c tag.gpgSign=false tag --force v1.0.0
