# Runs in the sandbox, in a fresh clone. Puts back what save.sh bundled.
set -e
mkdir -p "$GIT_ALTERNATE_OBJECT_DIRECTORIES"
git config --global user.name "$AUTHOR_NAME"
git config --global user.email "$AUTHOR_EMAIL"
git config --global advice.detachedHead false
git remote add origin "$ORIGIN"
if [ -f .git/info/sparse-checkout ]; then git update-index -q --refresh; git sparse-checkout reapply; fi
mkdir -p .git/info
printf '%s\n' node_modules/ .venv/ __pycache__/ .pytest_cache/ .mypy_cache/ .ruff_cache/ '*.egg-info/' >.git/info/exclude
# Each bundle builds on those before it, and the last one names the refs.
for next in "$BUNDLE".*; do
    [ -f "$next" ] || exit 0
    [ ! -f "$BUNDLE" ] || git bundle unbundle "$BUNDLE" >/dev/null
    mv "$next" "$BUNDLE"
done

git checkout --quiet --detach
git fetch --quiet --no-tags "$BUNDLE" '+refs/heads/*:refs/heads/*' '+refs/nitless/*:refs/nitless/*' '+refs/stas*:refs/nitless/stas*'
saved=$(git rev-parse refs/nitless/saved)
branch=$(git log -1 --format=%s "$saved")
if [ "$branch" = HEAD ]; then git checkout --quiet --detach "$saved^"; else git checkout --quiet -B "$branch" "$saved^"; fi
git read-tree -u --reset "$saved"
if other=$(git rev-parse --quiet --verify "$saved^2"); then
    # An unfinished merge stays staged, since only the index has the other side's changes to hidden files.
    echo "$other" >.git/MERGE_HEAD
else
    git reset --quiet
    git diff --name-only --no-renames --diff-filter=A -z HEAD "$saved" |
        git check-ignore -z --stdin | xargs -0 -r git --literal-pathspecs add --force --
fi
if stash=$(git rev-parse --quiet --verify refs/nitless/stash); then git stash store --quiet "$stash"; fi
git update-ref -d refs/nitless/stash
git update-ref -d refs/nitless/saved
