"""What differs between languages, as data."""

import builtins
import re
from collections.abc import Callable, Set
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from nitless.analysis.languages.c import Includes
from nitless.analysis.languages.go import GoPackages
from nitless.analysis.languages.javascript import JavaScriptModules
from nitless.analysis.languages.modules import Modules
from nitless.analysis.languages.packages import Packages
from nitless.analysis.languages.python import PythonModules, compiles, without_formatting
from nitless.analysis.languages.rust import RustModules

# A "group" defines nothing itself, but is the owner of the definitions inside it, like a Rust `impl`.
DefinitionKind = Literal["function", "type", "value", "macro", "group"]
Trait = Literal[
    "assigned_fields",  # Assigning a field in the constructor declares it.
    "bare_calls",  # A call needs no parentheses, and `Type.new` calls the constructor.
    "closed_functions",  # A function does not see the variables around it.
    "constant_blocks",  # One keyword declares several constants, each on an indented line.
    "dot_joins_strings",
    "either_quote",  # Single and double quotes make the same string.
    "endings_in_strings",  # A string of several lines keeps the file's line endings.
    "exports_imports",  # Other files can take from a module any name that it imports.
    "free_functions",  # A bare name may be a library's function as well as a member.
    "global_builtins",  # None of its `builtins` is a member.
    "headers",  # Definitions are declared again in headers, and `static` ones are private to a file.
    "host_globals",  # The runtime or a dependency may define any global name.
    "impl_blocks",  # Methods are defined outside their type, and only an interface holds its own.
    "keyword_variadic",  # Extra keywords go to a parameter of their own.
    "keywords_after_variadic",  # Parameters after a variadic one are passed by name.
    "labels",  # Arguments must be labelled.
    "lazy_imports",  # An import loads nothing.
    "many_namespaces",  # One file may hold several namespaces.
    "marked_overrides",  # A member that replaces a parent's says so.
    "multiple_results",
    "nested_namespaces",  # A namespace sees the names of those around it.
    "no_field_arguments",  # The fields of a class never become parameters of its constructor.
    "open_classes",  # Any file may add to a class.
    "plain_bodies",  # A pattern can find function bodies; see `strip_bodies`.
    "polyfills",  # Projects often define a global name that a library has too.
    "private_to_file",  # No other file can use a `private` member.
    "properties",  # A property stands for its `get` and `set` methods.
    "self_first",  # A method's first parameter is its receiver.
    "self_parameter",  # A first parameter named `self` or `this` is the receiver.
    "type_checked",  # A compiler checks it, though members can appear at run time.
    "variadic_word",  # `vararg` or `params` marks a variadic parameter.
]


class Language(Struct, frozen=True, kw_only=True):
    """One programming language: its parser, the nodes that define names, and how names are looked up."""

    grammar: str
    family: str  # Languages of one family call each other.
    extensions: str
    definitions: dict[str, DefinitionKind]
    # Where a top-level name is visible without an import. With "own", `modules.resolves` decides.
    scope: Literal["module", "package", "global", "own"]
    modules: Modules = Modules()
    traits: Set[Trait] = frozenset()
    constructor: str = ""  # The constructor's name. Empty if it is named after its type.
    overloads: bool = False
    implicit_self: bool = False  # A bare name may be a member.
    dynamic: bool = False  # Members can appear at run time.
    extensible: bool = False  # Other code can add methods to a type.
    arity_errors: Literal["both", "too few", "neither"] = "both"  # Which wrong numbers of arguments fail.
    builtins: str = ""  # Names that the language still supplies after the project's own definition is removed.
    empty_bases: str = ""  # Parents that supply no member that a project would define itself.
    generators: str = "(?!)"  # A pattern for a file whose types may get members that it does not spell out.
    wrappers: str = "(?!)"  # A pattern for a function's header that may not show what callers must pass.
    layout_matters: str = "(?!)"  # A pattern for a file in which even a blank line can change the meaning.
    adopts: str = ""  # A pattern for a line that gives the type `OWNER` an interface, outside its declaration.
    ignore_marks: tuple[str, ...] = ()  # Comments that allow an error on the next line.
    compiles: Callable[[str], bool] = lambda _: True  # A stricter check of syntax than the grammar's.
    # Reduces a text to a string that ignores formatting, for a language whose syntax trees cannot be compared for that.
    without_formatting: Callable[[str], str] | None = None

    @property
    def has_macros(self) -> bool:
        return "macro" in self.definitions.values()


def _kinds(functions: str, types: str, values: str, macros: str = "", groups: str = "") -> dict[str, DefinitionKind]:
    rows = zip(get_args(DefinitionKind), (functions, types, values, macros, groups), strict=True)
    return {node: kind for kind, nodes in rows for node in nodes.split()}


_JS_FUNCTIONS = "function_declaration generator_function_declaration method_definition"
_JS_VALUES = "variable_declarator assignment_expression export_specifier shorthand_property_identifier pair"
_JAVASCRIPT = Language(
    grammar="javascript",
    family="js",
    extensions="js jsx mjs cjs",
    modules=JavaScriptModules(),
    traits={"assigned_fields", "either_quote", "host_globals", "private_to_file"},
    ignore_marks=("@ts-expect-error", "@ts-ignore"),
    generators=r"\bnew Proxy\b|Object\.(?:assign|defineProperty)|\[\w+: string]",
    definitions=_kinds(_JS_FUNCTIONS, "class_declaration", f"{_JS_VALUES} field_definition"),
    scope="module",
    constructor="constructor",
    dynamic=True,
    arity_errors="neither",
    builtins="toString valueOf hasOwnProperty name length call apply bind",
)
_TYPESCRIPT = replace(
    _JAVASCRIPT,
    grammar="typescript",
    extensions="ts mts cts",
    traits={"either_quote", "host_globals", "no_field_arguments", "private_to_file", "self_parameter", "type_checked"},
    definitions=_kinds(
        f"{_JS_FUNCTIONS} function_signature method_signature abstract_method_signature",
        "class_declaration abstract_class_declaration interface_declaration type_alias_declaration enum_declaration",
        f"{_JS_VALUES} public_field_definition property_signature enum_assignment property_identifier",
        groups="internal_module module",
    ),
    arity_errors="both",
)
_C_TYPES = "struct_specifier union_specifier enum_specifier type_definition"
_C_VALUES = "declaration field_declaration enumerator"
_C_MACROS = "preproc_def preproc_function_def"
_C = Language(
    grammar="c",
    family="c",
    extensions="c h",
    modules=Includes(),
    traits={"headers", "plain_bodies", "polyfills"},
    definitions=_kinds("function_definition", _C_TYPES, _C_VALUES, _C_MACROS),
    scope="global",
    builtins="bool true false NULL MIN MAX",
)
_CPP = replace(
    _C,
    grammar="cpp",
    extensions="cc cpp cxx hh hpp hxx ipp inl",
    traits={"free_functions", "headers", "polyfills"},
    definitions=_kinds("function_definition", f"{_C_TYPES} class_specifier alias_declaration", _C_VALUES, _C_MACROS),
    overloads=True,
    implicit_self=True,
)
_JAVA = Language(
    grammar="java",
    family="jvm",
    extensions="java",
    modules=Packages(),
    traits={"private_to_file", "properties"},
    empty_bases="Serializable Cloneable",
    definitions=_kinds(
        "method_declaration constructor_declaration annotation_type_element_declaration formal_parameters",
        "class_declaration interface_declaration enum_declaration record_declaration annotation_type_declaration",
        "field_declaration constant_declaration enum_constant formal_parameter",
    ),
    scope="package",
    overloads=True,
    implicit_self=True,
    builtins="toString equals hashCode clone finalize wait notify name ordinal values valueOf compareTo copy",
)

LANGUAGES = (
    Language(
        grammar="python",
        family="python",
        extensions="py pyi",
        modules=PythonModules(),
        traits={
            "assigned_fields",
            "exports_imports",
            "global_builtins",
            "keyword_variadic",
            "keywords_after_variadic",
            "self_first",
        },
        builtins=" ".join(dir(builtins)),
        empty_bases="ABC ABCMeta Generic Protocol Enum IntEnum StrEnum Flag IntFlag",
        generators=r"def __getattr(?:ibute)?__|\bsetattr\((?:self|cls)|\.__dict__(?:\.update|\[| =)|\bvars\(self",
        wrappers=r"^(?:(?!def ).)*@"
        r"(?!(?:staticmethod|classmethod|(?:\w+\.)?(?:abstractmethod|override|final|overload))\b)",
        compiles=compiles,
        without_formatting=without_formatting,
        definitions=_kinds("function_definition", "class_definition", "assignment"),
        scope="module",
        constructor="__init__",
        dynamic=True,
    ),
    _JAVASCRIPT,
    _TYPESCRIPT,
    replace(_TYPESCRIPT, grammar="tsx", extensions="tsx"),
    Language(
        grammar="go",
        family="go",
        extensions="go",
        definitions=_kinds(
            "function_declaration method_declaration method_elem",
            "type_spec type_alias",
            "const_spec var_spec field_declaration",
        ),
        scope="own",
        modules=GoPackages(),
        layout_matters='"C"',  # With cgo, a comment is code unless a blank line follows it.
        traits={"constant_blocks", "global_builtins", "multiple_results"},
        builtins="min max clear any comparable len cap copy new make close delete append print println error init",
    ),
    Language(
        grammar="rust",
        family="rust",
        extensions="rs",
        definitions=_kinds(
            "function_item function_signature_item",
            "struct_item enum_item union_item trait_item type_item",
            "const_item static_item field_declaration enum_variant",
            "macro_definition",
            "impl_item",
        ),
        scope="own",
        modules=RustModules(),
        traits={"impl_blocks", "self_parameter"},
        generators=r"derive\([^)]*(?:[bB]uilder|etters|\bnew|Deref|Parser|Enum|Variant|Accessor|Iter)",
        adopts=r"^\s*for OWNER\b|\bimpl\b(?!.*\b(?:Debug|Display|Drop|Default|Clone|Copy|From|TryFrom|FromStr"
        r"|(?:Partial)?(?:Eq|Ord)|Hash|Send|Sync|Unpin)(?:<.*>)? for ).* for &?(?:\w+::)*OWNER\b",
        extensible=True,
        builtins="Result Option Box Vec String Ok Err Some None drop default clone from into to_string try_from eq"
        " ne cmp partial_cmp lt le gt ge min max clamp hash fmt borrow borrow_mut to_owned try_into serialize"
        " deserialize from_str",
    ),
    _JAVA,
    replace(
        _JAVA,
        grammar="kotlin",
        extensions="kt kts",
        traits={*_JAVA.traits, "free_functions", "keywords_after_variadic", "marked_overrides", "variadic_word"},
        builtins=f"{_JAVA.builtins} let also apply run use to with takeIf takeUnless entries javaClass",
        extensible=True,
        definitions=_kinds(
            "function_declaration secondary_constructor primary_constructor",
            "class_declaration object_declaration type_alias",
            "property_declaration enum_entry class_parameter",
        ),
    ),
    _C,
    _CPP,
    Language(
        grammar="csharp",
        family="csharp",
        extensions="cs",
        modules=Packages(),
        traits={"endings_in_strings", "marked_overrides", "nested_namespaces", "self_parameter", "variadic_word"},
        empty_bases="IDisposable",
        generators=r"\bpartial ",
        definitions=_kinds(
            "method_declaration constructor_declaration parameter_list",
            "class_declaration interface_declaration struct_declaration enum_declaration record_declaration"
            " delegate_declaration",
            "field_declaration event_field_declaration property_declaration enum_member_declaration parameter",
        ),
        scope="package",
        overloads=True,
        implicit_self=True,
        extensible=True,
        builtins="ToString Equals GetHashCode GetType Deconstruct Should",
    ),
    Language(
        grammar="ruby",
        family="ruby",
        extensions="rb rake gemspec",
        traits={"bare_calls", "closed_functions", "keyword_variadic", "open_classes", "polyfills"},
        generators=r"method_missing|define_method|class_eval|def (?:self\.)?new\b|\bprepend\b|:new\b",
        definitions=_kinds("method singleton_method", "class module", "assignment call"),
        scope="global",
        constructor="initialize",
        implicit_self=True,
        dynamic=True,
        builtins="to_s inspect hash dup clone freeze name new send format open test select print warn raise eql? nil?"
        " abort binding caller catch class display exec exit extend fail fork gets itself lambda load loop method"
        " methods object_id pp printf proc putc puts rand require sleep spawn sprintf system tap then throw trap"
        " to_enum enum_for frozen? is_a? kind_of? equal? respond_to? to_json to_yaml as_json blank? present?"
        " presence try to_param CGI CSV ENV ERB IO JSON URI YAML",
    ),
    Language(
        grammar="php",
        family="php",
        extensions="php",
        modules=Packages(),
        traits={
            "closed_functions",
            "dot_joins_strings",
            "endings_in_strings",
            "lazy_imports",
            "many_namespaces",
            "polyfills",
        },
        generators=r"function __(?:call|callStatic|get)\b",
        definitions=_kinds(
            "function_definition method_declaration",
            "class_declaration interface_declaration trait_declaration enum_declaration",
            "const_element property_element enum_case",
        ),
        scope="package",
        constructor="__construct",
        dynamic=True,
        arity_errors="too few",
    ),
    Language(
        grammar="swift",
        family="swift",
        extensions="swift",
        traits={"free_functions", "labels", "polyfills", "private_to_file"},
        adopts=r"\bextension [\w.]*OWNER\s*:",
        empty_bases="AnyObject NSObject Error unchecked Sendable Equatable Hashable Codable Decodable Encodable"
        " CustomStringConvertible CustomDebugStringConvertible",
        definitions=_kinds(
            "function_declaration protocol_function_declaration init_declaration",
            "class_declaration protocol_declaration typealias_declaration",
            "property_declaration protocol_property_declaration enum_entry",
        ),
        scope="global",
        constructor="init",
        overloads=True,
        implicit_self=True,
        extensible=True,
        builtins="Result Error description hashValue rawValue hash encode localizedDescription debugDescription",
    ),
)
_BY_EXTENSION = {extension: language for language in LANGUAGES for extension in language.extensions.split()}
_LOOKS_LIKE_CPP = re.compile(r"\n[ \t]*(?:class \w|namespace[ \n]|template ?<|public:)|\bstd::")
_MANIFEST = re.compile(r"Package\.swift|Podfile|Gemfile|composer\.json|pom\.xml|CMakeLists|\.(?:csproj|gemspec)|gradle")
_DEPENDENCY = re.compile(r'(?i)package|depend|artifact|implementation|module|(?:gem|pod|api|compile)[ (](?!Incl)|"\w+/')

# The kinds of node that may contain definitions, in any of the grammars. A function's body is never entered.
_CONTAINERS = """
    ERROR ambient_declaration annotation_type_body block body_statement class_body companion_object compound_statement
    const_declaration declaration_list decorated_definition elif_clause else_clause enum_body enum_body_declarations
    enum_class_body enum_declaration_list enum_member_declaration_list enum_variant_list enumerator_list except_clause
    export_clause export_statement expression_statement field_declaration_list foreign_mod_item if_statement
    interface_body interface_type lexical_declaration linkage_specification mod_item namespace_declaration
    namespace_definition object_type preproc_elif preproc_else preproc_if preproc_ifdef property_declaration
    protocol_body singleton_class statement_block struct_type template_declaration try_statement type_declaration
    var_declaration var_spec_list variable_declaration
"""
CONTAINERS = frozenset(_CONTAINERS.split())


def language_of(path: str, text: str = "") -> Language | None:
    if path.endswith(".h") and _LOOKS_LIKE_CPP.search(text):
        return _CPP
    _, dot, extension = path.rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None


def modules_of(path: str) -> Modules:
    return language.modules if (language := language_of(path)) else Modules()


def has_trait(path: str, trait: Trait) -> bool:
    return (language := language_of(path)) is not None and trait in language.traits


def is_header(path: str) -> bool:
    return path.endswith((".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp"))


def adds_dependency(path: str, line: str) -> bool:
    return bool(_MANIFEST.search(path) and _DEPENDENCY.search(line))


def family_of(path: str) -> str | None:
    language = language_of(path)
    return language.family if language else None
