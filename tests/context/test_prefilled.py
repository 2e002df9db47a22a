"""What a model would ask for first is in the first request."""

from nitless.context.layout.splitting import cost
from tests.analysis.changes import context_of, edit, shown

PADDING = "".join(f"filler_{number} = {number}\n" for number in range(1500))


def test_a_small_file_is_whole_and_a_large_one_has_its_changed_function(work):
    function = "def run():\n" + "".join(f"    step({number})\n" for number in range(100))
    files = {"small.py": f"FIRST = 1\n\n\n{function}", "large.py": PADDING + function}
    after = edit(files, "small.py", "step(90)", "stop(90)") | edit(files, "large.py", "step(90)", "stop(90)")

    context = context_of(work, files, after)

    diffs = shown(context, "diff")
    assert diffs["small.py"].startswith("1  FIRST = 1")
    assert "step(40)" in diffs["large.py"] and "filler_" not in diffs["large.py"]
    assert context.parts[0].notes == ("Shown in full: small.py.",)


def test_the_types_that_new_lines_use_are_shown_and_their_namesakes_are_not(work):
    methods = "".join(f"    def method_{number}(self):\n        return hidden_body\n" for number in range(12))
    files = {
        "shop/states.py": "class Status(Enum):\n    OPEN = 1\n    REFUNDED = 2\n",
        "shop/orders.py": f'class Order:\n    """\n    Long story.\n    """\n    cents: int\n{methods}',
        "mail/states.py": "class Status(Enum):\n    BOUNCED = 1\n",
        "mail/client.py": "class Session:\n    pass\n",
        "shop/app.py": "from requests import Session\nfrom shop.orders import Order\nfrom shop.states import Status\n",
    }
    new = "\n\ndef close(order: Order, http: Session):\n    return order.state == Status.OPEN\n"

    code = shown(context_of(work, files, {"shop/app.py": files["shop/app.py"] + new}))

    assert code.keys() == {"shop/states.py", "shop/orders.py"}
    assert "REFUNDED = 2" in code["shop/states.py"]
    assert "cents: int" in code["shop/orders.py"] and "def method_11" in code["shop/orders.py"]
    assert "hidden_body" not in code["shop/orders.py"] and "Long story" not in code["shop/orders.py"]


def test_a_java_annotation_is_shown_and_a_namesake_of_a_library_s_class_is_not(work):
    source = "src/main/java/org/shop"
    files = {
        f"{source}/audit/Audited.java": "package org.shop.audit;\n\npublic @interface Audited {\n}\n",
        f"{source}/ui/Clock.java": "package org.shop.ui;\n\npublic class Clock {\n}\n",
        f"{source}/App.java": "import java.time.Clock;\nimport org.shop.audit.Audited;\n\nclass App {\n}\n",
    }
    after = edit(files, f"{source}/App.java", "App {\n", "App {\n    @Audited Clock clock;\n")

    assert shown(context_of(work, files, after)).keys() == {f"{source}/audit/Audited.java"}


def test_producers_and_consumers_are_shown_and_a_long_readme_is_cut(work):
    files = {
        "prices.py": "def quote_price(item):\n    return {'cents': 1}\n",
        "checkout.py": "from prices import quote_price\n\n\ndef pay(item):\n    price = quote_price(item)\n"
        + "    wait()\n" * 7
        + "    charge(price['cents'])\n",
        "importer.py": "def load(item, row):\n    item.unit_cost = row[3] or None\n",
        "README.md": "[![badge](a.svg)](b)\n" + "A line of the manual.\n" * 2000,
    }

    context = context_of(work, files, edit(files, "prices.py", "{'cents': 1}", "{'amount': item.unit_cost * 2}"))

    code = shown(context)
    assert "charge(price['cents'])" in code["checkout.py"]
    assert "row[3] or None" in code["importer.py"]
    (readme,) = (excerpt for excerpt in context.parts[0].excerpts if excerpt.path == "README.md")
    assert cost(readme) <= 400 and readme.text.startswith("2  A line")
