# Runs in the sandbox. Bundles HEAD, the branches and the work tree, less what the forge has already
# and the files of $SAVED_TREES. Its input lists the commits that were fetched, and $STUB_IDS is a file of their stubs.
# Prints a line that names this state, and under it anything that the clone borrows. $LAST is the state saved last.
set -e
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
[ -d .git ] && [ ! -L .git ] || { echo ".git is not a folder of its own. Make the checkout a plain clone."; exit 1; }

own_config() { GIT_DIR=/nowhere git config --file .git/config --no-includes "$@"; }

borrowed() {
    # This script runs after every step, so the usual case starts few processes.
    own_config --get-regexp '^(extensions\.(partialclone|refstorage)|remote\..*\.promisor|include.*\.path)$' >/dev/null ||
        own_config() { false; }
    if [ -e .git/objects/info/alternates ]; then
        echo 'It borrows objects, as a --shared or --reference clone does. Run `git repack -a -d`, then remove .git/objects/info/alternates.'
    elif [ -e .git/commondir ]; then
        echo "It shares another clone's folder. Remove .git/commondir, or clone it anew."
    elif own_config --get-regexp '^(extensions\.partialclone|remote\..*\.promisor)$' >/dev/null; then
        echo "It is a partial clone. Clone it anew without --filter."
    elif own_config --get-regexp '^include(if\..*)?\.path$' >/dev/null; then
        echo "Its config includes another file. Remove the include from .git/config."
    elif own_config --get extensions.refstorage : >/dev/null || [ -L .git/refs ] || [ -L .git/objects ]; then
        echo "Its refs or objects are kept outside it. Clone it anew."
    fi
}

scratch=$(mktemp -d)
trap 'status=$?; rm -rf "$scratch"; borrowed; exit $status' EXIT
# The last save's index lets git skip the files that have not changed since. It is used only while it gives the same
# tree as the clone's: that one and the settings are unchanged, both hold the same ignored files, and none was pruned.
ignored_files() { git ls-files --cached --ignored --exclude-standard; }
last_index="$BUNDLE-index-$({ git ls-files -v --stage; git config --list; } | git hash-object --stdin)"
ignored=$(ignored_files)
export GIT_INDEX_FILE="$scratch/index"
if ! { mv "$last_index" "$GIT_INDEX_FILE" && [ "$(ignored_files)" = "$ignored" ] && git write-tree; } >/dev/null 2>&1; then
    rm -f "$GIT_INDEX_FILE" "$BUNDLE"-index-*
    cp -p .git/index "$GIT_INDEX_FILE" 2>/dev/null || :
fi
git add --all 2>"$scratch/said" || { grep -m 1 ^error: "$scratch/said" || cat "$scratch/said"; exit 1; }
# Of a repository within the checkout, git would keep only a commit's id and none of the files.
git -c core.quotePath=false ls-files --stage | grep ^160000 | while IFS= read -r row; do
    folder=${row#*[[:space:]]*[[:space:]]*[[:space:]]}
    [ -e "$folder/.git" ] && ! grep -qsF -e "$folder" .gitmodules || continue
    echo "$folder is a repository of its own. Remove its .git or move it to /tmp, and unstage it."
    exit 1
done
tree=$(git write-tree)
[ ! -f "$GIT_INDEX_FILE" ] || mv "$GIT_INDEX_FILE" "$last_index"
parents=$(git rev-parse --verify HEAD && { [ ! -f .git/MERGE_HEAD ] || git rev-parse --quiet --verify MERGE_HEAD || :; })
branch=$(git symbolic-ref --quiet --short HEAD || echo HEAD)
refs=$(git for-each-ref refs/heads refs/stash)
case $refs in *[[:space:]]refs/stash) stash=refs/stash ;; *) stash= ;; esac
state=$(echo "$tree $parents $branch $refs" | git hash-object --stdin)

if [ "$state" != "$LAST" ]; then
    saved=$(git commit-tree --no-gpg-sign "$tree" $(printf -- '-p %s ' $parents) -m "$branch")
    git update-ref refs/nitless/saved "$saved"
    read -r fetched || :
    set -- --ignore-missing refs/nitless/saved --branches $stash --not --remotes --glob=refs/nitless/bases $SAVED_TREES $fetched
    if [ -s "$STUB_IDS" ] && copied=$(git rev-list --objects "$@" | grep -m 1 -F -f "$STUB_IDS"); then
        git update-ref -d refs/nitless/saved
        echo "${copied#* } is or copies a hidden file. Take it out of your commits, or merge the branch that has it."
        exit 1
    fi
    rm -f "$BUNDLE"
    # The host takes no delta against its own objects, nor a file that only the bases' history has.
    GIT_CONFIG_PARAMETERS="'pack.depth=0' 'pack.useBitmaps=false'" \
        git bundle create --quiet "$BUNDLE" "$@" 2>"$scratch/said" || { cat "$scratch/said"; exit 1; }
    git update-ref -d refs/nitless/saved
fi
echo "$state"
