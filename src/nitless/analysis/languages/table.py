"""What differs between languages, as data."""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

# A "group" defines nothing itself, but is the owner of the definitions inside it, like a Rust `impl`.
DefinitionKind = Literal["function", "type", "value", "macro", "group"]


class Language(Struct, frozen=True, kw_only=True):
    """One programming language: its parser, the nodes that define names, and how names are looked up."""

    grammar: str
    family: str  # Languages of one family call each other.
    extensions: str
    definitions: dict[str, DefinitionKind]
    scope: Literal["module", "package", "global"]  # Where a top-level name is visible without an import.
    constructor: str = ""  # The constructor's name. Empty if it is named after its type.
    overloads: bool = False
    implicit_self: bool = False  # A bare name may be a member.
    dynamic: bool = False  # Members can appear at run time.
    extensible: bool = False  # Other code can add methods to a type.
    arity_errors: Literal["both", "too few", "neither"] = "both"  # Which wrong numbers of arguments fail.
    builtins: str = ""  # Names that the language still supplies after the project's own definition is removed.


def _kinds(functions: str, types: str, values: str, macros: str = "", groups: str = "") -> dict[str, DefinitionKind]:
    rows = zip(get_args(DefinitionKind), (functions, types, values, macros, groups), strict=True)
    return {node: kind for kind, nodes in rows for node in nodes.split()}


_JS_FUNCTIONS = "function_declaration generator_function_declaration method_definition"
_JS_VALUES = "variable_declarator assignment_expression export_specifier shorthand_property_identifier pair"
_JAVASCRIPT = Language(
    grammar="javascript",
    family="js",
    extensions="js jsx mjs cjs",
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
    definitions=_kinds("function_definition", _C_TYPES, _C_VALUES, _C_MACROS),
    scope="global",
    builtins="bool true false NULL MIN MAX",
)
CPP = replace(
    _C,
    grammar="cpp",
    extensions="cc cpp cxx hh hpp hxx ipp inl",
    definitions=_kinds("function_definition", f"{_C_TYPES} class_specifier alias_declaration", _C_VALUES, _C_MACROS),
    overloads=True,
    implicit_self=True,
)
_JAVA = Language(
    grammar="java",
    family="jvm",
    extensions="java",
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
        scope="package",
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
        scope="module",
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
        builtins=f"{_JAVA.builtins} let also apply run use to with takeIf takeUnless entries javaClass",
        extensible=True,
        definitions=_kinds(
            "function_declaration secondary_constructor primary_constructor",
            "class_declaration object_declaration type_alias",
            "property_declaration enum_entry class_parameter",
        ),
    ),
    _C,
    CPP,
    Language(
        grammar="csharp",
        family="csharp",
        extensions="cs",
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


def language_of(path: str) -> Language | None:
    _, dot, extension = path.rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None


def family_of(path: str) -> str | None:
    language = language_of(path)
    return language.family if language else None
