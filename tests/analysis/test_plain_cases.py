"""Everyday edits to one small project in each language: those that break a use, and their harmless twins."""

import re

import pytest

from tests.analysis import projects
from tests.analysis.changes import context_of, edit, places, shown

# A row edits the first file: `old -> new`, then ` ! ` and a piece of the line that breaks, unless it is harmless.
# With ` ? `, scopes do not give that line's receiver a type, so it is only shown to the model.
EDITS = {
    "python": (
        projects.PYTHON,
        """LIMIT -> MOST ! carts.LIMIT
        RED -> PINK ! Color.RED
        owner) -> owner, shop) ! Cart("me")
        self.items -> self.lines ! cart.items
        def add -> def put ! cart.add
        self, item) -> self) ! cart.add
        cls, path -> cls, path, mode ! Cart.load
        def size -> def length ! cart.size
        price: int -> cost: int ! line.price
        def total -> def add_up ! cart.total
        count: int -> count: int\n    tax: int = 0
        self.items = [] -> self.items: list = []
        self.items = [] -> self._items = []\n    @property\n    def items(self): pass
        self, item) -> self, *items)""",
    ),
    "typescript": (
        projects.TYPESCRIPT,
        """LIMIT -> MAX ! MOST)
        export const -> const ! LIMIT as
        Red -> Pink ! Color.Red
        price -> cost ! line.price
        type Id -> type Key ! id: Id
        items -> lines ! cart.items
        owner: string -> owner: string, shop: string ! new Cart
        add( -> put( ! cart.add
        item: number ->  ! cart.add
        path: string -> path: string, mode: number ! Cart.load
        function total -> function addUp ! total(cart)
        export class -> class ! import main
        port: number -> port: number, host: string ! main(80)
        function main -> function serve
        export const LIMIT = 3 -> const LIMIT = 3\nexport { LIMIT }
        export const LIMIT = 3 -> export { LIMIT } from './limits'
        export const LIMIT = 3 -> export const { LIMIT } = settings
        items = []\n  constructor(owner -> constructor(public items
        item: number -> item: number, count?: number""",
    ),
    "javascript": (
        projects.JAVASCRIPT,
        """LIMIT, total, -> LIMIT, ! { total, Cart }
        tax -> vat ! carts.tax
        add( -> put( ! cart.add
        function tax(cart) {} -> const tax = require('./tax')
        total, tax, Cart } -> total, Cart }\nmodule.exports.tax = tax
        total, tax, -> total, ...more,""",
    ),
    "go": (
        projects.GO,
        """Limit -> Most ! carts.Limit
        Price -> Cost ! Price: 1
        type Line -> type Row ! carts.Line
        Save(c *Cart) -> Save(c *Cart, force bool) ! s.Save
        owner string ->  ! carts.New
        Add( -> Put( ! c.Add
        item int -> item, count int ! c.Add
        item int -> item int, more ...int
        const Limit = 3 -> var Limit = 3""",
    ),
    "rust": (
        projects.RUST,
        """LIMIT -> MOST ! add(LIMIT
        Red -> Pink ! Color::Red
        price -> cost ! line.price
        count -> amount ! count: 1
        owner: u8 -> owner: u8, shop: u8 ! Cart::new
        fn add -> fn put ! cart.add
        , item: u8 ->  ! cart.add
        fn total -> fn add_up ! sum(&cart)
        fn tax -> fn vat ! tax(2)
        to: u8 -> to: u8, by: u8 ! ship(1)
        size: u8 ->  ! pack(1)
        pub fn ship(to: u8) {} -> pub use crate::post::ship;""",
    ),
    "java": (
        projects.JAVA,
        """LIMIT -> MOST ! Cart.LIMIT
        RED -> PINK ! Color.RED
        int size -> int length ! cart.size
        String owner -> String owner, int shop ! new Cart
        void add -> void put ! cart.add
        int a) -> int a, int b) ! total(1)
        int price -> int cost ! price()
        int price -> int price, int tax ! new Cart.Line
        void clear -> void empty ? clear()
        int item) {} -> int item, int count) {}\n    public void add(long item) {}
        int item -> int item, int... more""",
    ),
    "kotlin": (
        projects.KOTLIN,
        """LIMIT -> MOST ! add(LIMIT
        RED -> PINK ! Color.RED
        val price -> val cost ! line.price
        owner: String -> owner: String, shop: Int ! Cart("me")
        fun add -> fun put ! cart.add
        path: String ->  ! Cart.load
        fun tax -> fun vat ! Prices.tax
        fun total -> fun addUp ! sum(cart)
        toSlug -> slugged ? toSlug
        size: Int -> size: Int, sign: Char ? toSlug
        item: Int -> item: Int, count: Int = 1
        fun add(item: Int) {} -> val add = { item: Int -> item }""",
    ),
    "c": (
        projects.C,
        """LIMIT -> MOST ! (LIMIT)
        TWICE(a) -> TWICE(a, b) ! TWICE
        RED -> PINK ! RED
        price -> cost ! line->price
        int size -> int length ! cart.size
        cart_t -> basket_t ! cart_t
        int total -> int add_up ! total(
        int a) -> int a, int b) ! total(
        cart_count -> carts_made ! cart_count
        #define LIMIT 3 -> enum { LIMIT = 3 };
        int price; -> union { int price; long cents; };""",
    ),
    "c++": (
        projects.CPP,
        """kLimit -> kMost ! kLimit
        Red -> Pink ! Color::Red
        int owner -> int owner, int shop ! cart(1, 2)
        void add -> void put ! cart.add
        int path ->  ! Cart::load
        int size -> int length ! cart.size
        int total -> int add_up ! shop::total
        int item -> int item, int count = 1
        int a); -> int a, int b);\nint total(long a);""",
    ),
    "c#": (
        projects.CSHARP,
        """Limit -> Most ! Cart.Limit
        Red -> Pink ! Color.Red
        int Price -> int Cost ! line.Price
        int Price -> int Price, int Tax ! new Line
        int Price -> int Price, int Tax = 0
        int Size -> int Length ! cart.Size
        Note -> Remark ! cart.Note
        string owner -> string owner, int shop ! new Cart
        void Add -> void Put ! cart.Add
        string path ->  ! Cart.Load
        ToSlug -> Slugged ? ToSlug
        int size -> int size, char sign ? ToSlug
        int size -> int size, char sign = '-'
        int item -> int item, params int[] more""",
    ),
    "ruby": (
        projects.RUBY,
        """LIMIT -> MOST ! Shop::LIMIT
        :items -> :lines ! cart.items
        (owner) -> (owner, shop) ! Cart.new
        def add -> def put ! cart.add
        (item) -> (item, count:) ! cart.add
        empty? -> blank? ! cart.empty?
        (path) ->  ! Cart.restore
        class Cart -> class Basket ! Cart.new
        with_tax -> taxed ! with_tax
        attr_reader -> attr_accessor
        def add(item) -> alias add put\n    def put(item)
        (item) -> (item, count: 1)""",
    ),
    "php": (
        projects.PHP,
        """LIMIT -> MOST ! Cart::LIMIT
        Red -> Pink ! Color::Red
        $items -> $lines ! cart->items
        $owner) -> $owner, $shop) ! new Cart
        function add -> function put ! cart->add
        clear() -> clear($all) ! kept->clear
        $path -> $path, $mode ! Cart::load
        withTax -> taxed ! withTax
        function total -> function addUp ! total($cart)
        $item) -> $item, $count = 1)""",
    ),
    "swift": (
        projects.SWIFT,
        """limit -> most ! limit
        red -> pink ! Color.red
        price -> cost ! line.price
        owner: String -> owner: String, shop: Int ! Cart(owner
        func add -> func put ! cart.add
        item: Int -> line: Int ! cart.add
        _ path: String ->  ! Cart.load
        func clear -> func empty ! cart.clear
        func total -> func addUp ! total(of
        of cart -> of basket
        item: Int -> item: Int, count: Int = 1""",
    ),
}
ROWS = [(language, row) for language, (_, rows) in EDITS.items() for row in re.split(r"\n {8}", rows)]


@pytest.mark.parametrize(("language", "row"), ROWS)
def test_an_edit_is_reported_where_it_breaks_a_use_and_nowhere_else(work, language, row):
    files = EDITS[language][0]
    change, _, broken = row.partition(" ! ")
    change, _, suspect = change.partition(" ? ")
    old, _, new = change.partition(" -> ")

    context = context_of(work, files, edit(files, next(iter(files)), old, new))

    lines = [files[path].split("\n")[line - 1] for finding in context.findings for path, line in places(finding)]
    assert any(broken in line for line in lines) if broken else lines == []
    assert suspect in "".join(shown(context).values())
