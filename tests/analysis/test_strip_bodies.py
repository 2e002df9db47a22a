from nitless.analysis.syntax.strip_bodies import strip_bodies
from tests.analysis.changes import context_of, edit, places

FILLER = "".join(
    f"int step_{n}(int x) {{\n    if (x) {{\n        x++;\n    }}\n    return x;\n}}\n\n" for n in range(300)
)


def test_only_the_wanted_function_keeps_its_body():
    text = "int a(void) {\n    one();\n}\nint b(void)\n{\n    two();\n}\nint c(void) {\n    three();\n}\n"

    assert strip_bodies(text, [4]) == text.replace("    one();", "").replace("    three();", "")


def test_a_body_that_the_preprocessor_cuts_in_two_is_kept():
    text = (
        "int a(void) {\n#ifdef A\n    if (x) {\n        one();\n    }\n#endif\n    if (y) {\n        two();\n    }\n}\n"
    )

    assert strip_bodies(text, []) == text


def test_a_rename_and_its_forgotten_call_are_found_in_long_files(work):
    before = {
        "lib.c": f"{FILLER}int total_price(int items) {{\n    return items;\n}}\n\n{FILLER.replace('step', 'more')}",
        "app.c": f"{FILLER}int run(void) {{\n    return total_price(1);\n}}\n",
    }

    [finding] = context_of(work, before, edit(before, "lib.c", "total_price", "sum_of_prices")).findings

    assert "renamed" in finding.title
    assert places(finding) == [("app.c", FILLER.count("\n") + 2)]
