"""The same function and its one caller, in each language."""

# Each has `lib`, which defines a function of one parameter, and `app`, whose last line with the name calls it.
PROJECTS = {
    "python": {
        "shop/lib.py": "def total_price(items):\n    return 1\n",
        "shop/app.py": "from shop.lib import total_price\n\ndef run():\n    return total_price(1)\n",
    },
    "typescript": {
        "src/lib.ts": "export function total_price(items: number) {\n  return 1\n}\n",
        "src/app.ts": "import { total_price } from './lib.js'\n\nexport const sum = total_price(1)\n",
    },
    "tsx": {
        "src/lib.tsx": "export const total_price = (items: number) => {\n  return <b />\n}\n",
        "src/app.tsx": "import * as lib from '@/lib'\n\nexport const App = () => <p>{lib.total_price(1)}</p>\n",
    },
    "javascript": {
        "lib.js": "exports.total_price = function (items) {\n  return 1\n}\n",
        "app.js": "const lib = require('./lib')\n\nconsole.log(lib.total_price(1))\n",
    },
    "go": {
        "go.mod": "module example.com/shop\n",
        "cart/lib.go": "package cart\n\nfunc total_price(items int) int {\n\treturn 1\n}\n",
        "cart/app.go": "package cart\n\nfunc run() int {\n\treturn total_price(1)\n}\n",
    },
    "rust": {
        "Cargo.toml": "[package]\n",
        "src/cart/lib_of.rs": "pub fn total_price(items: u8) -> u8 {\n    1\n}\n",
        "src/app.rs": "use crate::cart::{lib_of, other};\n\nfn run() -> u8 {\n    lib_of::total_price(1)\n}\n",
    },
    "java": {
        "a/lib.java": "package a;\nclass Cart {\n    int total_price(int items) {\n        return 1;\n    }\n}\n",
        "b/app.java": "package b;\nimport a.Cart;\nclass App {\n  int f(Cart c) { return c.total_price(1); }\n}\n",
    },
    "kotlin": {
        "a/lib.kt": "package a\n\nclass Cart {\n  fun total_price(items: Int): Int {\n    return 1\n  }\n}\n",
        "a/app.kt": "package a\n\nfun run(cart: Cart) = cart.total_price(1)\n",
    },
    "c": {
        "lib.c": "int total_price(int items) {\n    return 1;\n}\n",
        "app.c": "int run(void) {\n    return total_price(1);\n}\n",
    },
    "c++": {
        "lib.hpp": "class Cart {\n public:\n  int total_price(int items) {\n    return 1;\n  }\n};\n",
        "app.cpp": '#include "lib.hpp"\nint run(const Cart* cart) {\n  return cart->total_price(1);\n}\n',
    },
    "c#": {
        "lib.cs": "namespace Shop;\nclass Cart {\n  public int total_price(int items) {\n    return 1;\n  }\n}\n",
        "app.cs": "using Shop;\nclass App {\n    Cart _cart;\n    App(Cart cart) {\n        _cart = cart;\n    }\n"
        "    int Run() => _cart.total_price(1);\n}\n",
    },
    "ruby": {
        "lib.rb": "class Cart\n  def total_price(items)\n    1\n  end\nend\n",
        "app.rb": "cart = Cart.new\nputs cart.total_price(1)\n",
    },
    "php": {
        "lib.php": "<?php\nnamespace Shop;\nclass Cart {\n  function total_price($items) {\n    return 1;\n  }\n}\n",
        "app.php": "<?php\nuse Shop\\Cart;\nfunction run(Cart $cart) {\n    return $cart->total_price(1);\n}\n",
    },
    "swift": {
        "lib.swift": "struct Cart {\n    func total_price(_ items: Int) -> Int {\n        return 1\n    }\n}\n",
        "app.swift": "func run(cart: Cart) -> Int {\n    return cart.total_price(1)\n}\n",
    },
}
