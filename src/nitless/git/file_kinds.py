"""Sort changed files by name and by git attribute.

Only a lock file or a declaration in `.gitattributes` skips a file. Any other sign is a guess, and only makes it low
priority: it is read last.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from nitless.core.change import FileDiff
from nitless.core.errors import UsageError
from nitless.core.ignore import matcher
from nitless.core.text import ancestors, decode
from nitless.git.repo import Repo

_LOCK_FILE = re.compile(
    r"""(?:^|/)(?:
        (?:Cargo|Gemfile|Pipfile|Podfile|bun|composer|conan|deno|flake|mix|pdm|pixi|poetry|pubspec|uv|yarn)\.lock
      | package-lock\.json | npm-shrinkwrap\.json | packages\.lock\.json | pnpm-lock\.yaml | pylock\.toml
      | go\.sum | go\.work\.sum | gradle\.lockfile | Package\.resolved | \.terraform\.lock\.hcl
    )$""",
    re.VERBOSE,
)
# No lock file has a line that starts like a statement.
_ADDED_CODE = re.compile(
    rb"""^\+[ \t]*+(?: \#! | <\?php | [\w.$]+\( | (?:const|let|var|def|function|import)\ [\w{*] | \.?/[\w/.-]+(?:\ |$)
                    | (?:(?:ba|z)?sh|curl|wget|eval|exec|source|sudo|chmod|rm|python3?|perl|node|np[mx]|git)\ [^\d"(=]
                    | (?!deprecated:)[^"\n\#]*?(?:\$\(|`|;\ ?[a-z]+\ [^=<>!i]|(?:&&|(?<!\|)\|)\ ?[a-z]{2}) )
      | ^\+.*(?:[A-Z]\w+|\ :[a-z]+)\.[a-z_]+[!?]?\(["'~]  # Elixir evaluates mix.lock.""",
    re.MULTILINE | re.VERBOSE,
)
_SOURCE_NAME = re.compile(
    r"""(?: \.(?: py[iwx]? | [cm]?[jt]sx? | go | rs | java | kts? | [ch](?:c|h|pp|xx)? | cs | rb | php | swift
                | (?:ba|z|k|fi)?sh | bat | cmd | psm?1 | vbs? | p[lm] | lua | sql | html? | ya?ml | vue | svelte | astro
                | scala | groovy | gradle | dart | exs? | [eh]rl | tf | mk | cmake | mm? | r | jl | hs | mli? | fsx?
                | clj[sc]? | zig | nim | nix | sol | cu | asm | tcl | rake | erb | jsp | s?css | less | proto
                | sass | coffee | elm | f9[05] | pas | sv | vhdl | gd | [gh]lsl | rmd | bzl | graphql
                | prisma | j2 | jinja2? | ejs | hbs | twig | cshtml | razor | mdx )
          | (?:^|/)(?: Makefile | (?:Docker|Container)file(?:\.\w+)? | Jenkinsfile | Rakefile | Gemfile | Justfile
                     | CMakeLists\.txt ) )$""",
    re.IGNORECASE | re.VERBOSE,
)
_MEDIA_NAME = re.compile(
    r"""\.(?: a?png | jpe?g | gif | ico | icns | webp | avif | heic | bmp | tiff? | tga | dds | exr | hdr | psd | xcf
            | ai | svgz? | pdf | woff2? | [to]tf | ttc | eot | mp[34] | m4[av] | mov | avi | mkv | webm | wav | ogg
            | flac )$""",
    re.IGNORECASE | re.VERBOSE,
)
_OTHER_BINARY_NAME = re.compile(
    r"""\.(?: docx? | xlsx? | pptx? | od[tsp] | sketch | fig | fbx | glb | blend | uasset | umap
            | zip | t?gz | bz2 | xz | zst | 7z | rar | tar | [jwa]ar | whl | apk | deb | rpm | dmg | iso | msi
            | exe | dll | so | dylib | a | o | lib | class | wasm | bin | dat | db | sqlite3? | parquet | avro | arrow
            | np[yz] | h5 | hdf5 | pkl | pth? | ckpt | onnx | tflite | gguf | safetensors
            | mo | pyc | rdb | pack | idx | der | pcap | nupkg | epub | lz4 | lzma | br | pb )$""",
    re.IGNORECASE | re.VERBOSE,
)
_LOW_PRIORITY_NAME = re.compile(
    r"""(?:^|/)(?: vendor | vendored | node_modules | site-packages | third[_-]party | Pods )/
      | [.-]min\.(?:m?js|css)$ | \.(?: map | snap | [ct]sv | jsonl | ndjson | log )$""",
    re.VERBOSE,
)
_GENERATED_HEADER = re.compile(
    r"^[ \t]*(?://|#|/?\*|<!--|--|;).{0,80}?(?:@generated\b|generated\b.{0,200}\bdo not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_ATTRIBUTES = {"linguist-generated": "generated", "linguist-vendored": "vendored"}
_PLAIN_MODE = "100644"
_HEADER_BYTES = 1000
_MAX_BLOB_BYTES = 2**21


def is_source_name(path: str) -> bool:
    return bool(_SOURCE_NAME.search(path))


def is_media_name(path: str) -> bool:
    return bool(_MEDIA_NAME.search(path))


def is_binary_name(path: str) -> bool:
    return is_media_name(path) or bool(_OTHER_BINARY_NAME.search(path))


class Classifier:
    """Says which changed files are skipped and which are read last. Attributes come from the commit `trusted`."""

    def __init__(self, repo: Repo, trusted: str, files: Sequence[FileDiff]) -> None:
        paths = {path for file in files for path in (file.path, file.old_path)}
        attribute_files = {posixpath.join(folder, ".gitattributes") for path in paths for folder in ancestors(path)}
        entries = repo.entries(trusted, attribute_files)
        attribute_blobs = {path: entries[path].blob for path in sorted(attribute_files & entries.keys())}
        old_blobs = {file.path: file.old_blob for file in files if file.old_blob and not is_binary_name(file.path)}
        blobs = repo.blobs([*attribute_blobs.values(), *old_blobs.values()], _MAX_BLOB_BYTES)
        self._generated = {path for path, blob in old_blobs.items() if _says_generated(blobs.get(blob, b""))}
        self._marks = {
            posixpath.dirname(path): list(_read_marks(decode(blobs.get(blob, b""))))
            for path, blob in attribute_blobs.items()
        }

    def why_skipped(self, file: FileDiff, patch: bytes) -> str | None:
        """A renamed file must be in the class under both its names."""
        reason = self._reason(file.path)
        if reason == "lock file" and _may_be_code(file, patch):
            return None
        return reason if reason == self._reason(file.old_path) else None

    def leaves_skipped_class(self, file: FileDiff) -> bool:
        """Whether a rename brings in content that no review has read under its old name."""
        was, now = ((self._reason(path), is_binary_name(path)) for path in (file.old_path, file.path))
        return any(was) and not any(now)

    def is_low_priority(self, file: FileDiff) -> bool:
        if False in self._marked(file.path).values():
            return False
        return file.path in self._generated or bool(_LOW_PRIORITY_NAME.search(file.path))

    def _reason(self, path: str) -> str | None:
        if marked := self._marked(path):
            return next((reason for reason, is_set in marked.items() if is_set), None)
        return "lock file" if _LOCK_FILE.search(path) else None

    def _marked(self, path: str) -> dict[str, bool]:
        """Later lines and deeper files win, as in git."""
        return {
            reason: is_set
            for folder in reversed(list(ancestors(path)))
            for matches, reason, is_set in self._marks.get(folder, ())
            if matches(path.removeprefix(folder).lstrip("/"))
        }


def _may_be_code(file: FileDiff, patch: bytes) -> bool:
    """Whether a file with a lock file's name became a link or a program."""
    return file.new_mode not in (None, file.old_mode, _PLAIN_MODE) or bool(_ADDED_CODE.search(patch))


def _says_generated(data: bytes) -> bool:
    return bool(_GENERATED_HEADER.search(decode(data[:_HEADER_BYTES])))


def _read_marks(attributes: str) -> Iterator[tuple[Callable[[str], bool], str, bool]]:
    for pattern, *words in filter(None, map(str.split, attributes.removeprefix("\ufeff").splitlines())):
        for word in words:
            name, _, value = word.lstrip("-!").partition("=")
            if name in _ATTRIBUTES:
                try:
                    yield matcher([pattern]), _ATTRIBUTES[name], word[0] not in "-!" and value != "false"
                except UsageError:  # Git passes over a pattern that it cannot read.
                    continue
