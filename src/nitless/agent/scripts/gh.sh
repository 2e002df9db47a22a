#!/bin/sh
# Stands in front of `gh` in the sandbox, to say what to do instead. It is a courtesy: the broker lets no write through.
refuse() {
    echo "gh: nitless does not allow this. $1" >&2
    exit 1
}
PERSON="Say in your last message what a person should do."

words= method= host= previous=
for argument; do
    case $previous in
    -X | --method) method=$argument ;;
    --hostname) host=$argument ;;
    -R | --repo | -H | --header | -f | -F | --field | --raw-field | -q | --jq | -t | --template | --input | -p | --preview | --cache) ;;
    *)
        case $argument in
        --show-token*) refuse "The token stays with nitless, and gh is signed in already." ;;
        --method=* | -X=*) method=${argument#*=} ;;
        -X?* | -iX?*) method=${argument#*X} ;;
        --hostname=*) host=${argument#*=} ;;
        -*) ;;
        *) words="$words$argument " ;;
        esac
        ;;
    esac
    previous=$argument
done

case $words in
"pr create "* | "pr new "*) refuse "Ask for the pull request as your instructions say, and nitless opens it." ;;
"repo fork "*) refuse "Work in this checkout; nitless pushes it for you." ;;
"repo delete "* | "repo transfer "* | "repo archive "* | "release delete"* | "workflow disable "*) refuse "$PERSON" ;;
"secret set "* | "secret delete "* | "secret remove "*) refuse "$PERSON" ;;
"variable set "* | "variable delete "* | "variable remove "*) refuse "$PERSON" ;;
"alias set "* | "alias import "*) refuse "Write the command out in full." ;;
"auth token "*) refuse "The token stays with nitless, and gh is signed in already." ;;
"auth status "*) case " $* " in *" -t "* | *" -at "* | *" -ta "*) refuse "The token stays with nitless." ;; esac ;;
"api "*)
    case $method in [Pp][Uu][Tt] | [Pp][Aa][Tt][Cc][Hh] | [Dd][Ee][Ll][Ee][Tt][Ee]) refuse "The forge is read-only here. $PERSON" ;; esac
    case ${words#api } in
    *://*) refuse "Give a path such as repos/{owner}/{repo}/issues, with no host." ;;
    */contents/*) ;;
    */forks[\ /?]* | */transfer[\ /?]*) refuse "Work in this checkout; nitless pushes it for you." ;;
    esac
    [ -z "$host" ] || [ "$host" = "$GH_HOST" ] || refuse "Leave out --hostname: only this repository's forge can be read."
    ;;
esac

IFS=:
for folder in $PATH; do
    [ ! -x "$folder/gh" ] || [ "$folder/gh" -ef "$0" ] || exec "$folder/gh" "$@"
done
echo 'gh is not installed here. Use: curl -H "Authorization: token $FORGE_TOKEN" "$FORGE_API_URL/repos/$GH_REPO/..."' >&2
exit 127
