"""One small project in each language. The first file defines things, and the others use them."""

PYTHON = {
    "shop/cart.py": """LIMIT = 3
class Color(Enum):
    RED = 1
class Cart:
    def __init__(self, owner):
        self.items = []
    def add(self, item): pass
    @classmethod
    def load(cls, path): pass
    @property
    def size(self): return 1
@dataclass
class Line:
    price: int
    count: int
def total(cart): pass
""",
    "app.py": """import shop.cart
from shop import cart as carts
from shop.cart import Cart, Color, Line
def run(line: Line):
    cart = Cart("me")
    cart.add(1)
    print(cart.items)
    print(cart.size)
    Cart.load("a")
    shop.cart.total(cart)
    print(carts.LIMIT)
    print(Color.RED)
    print(line.price)
    return Line(price=1, count=2)
""",
}
TYPESCRIPT = {
    "src/cart.ts": """export const LIMIT = 3
export enum Color { Red, Blue }
export interface Line { price: number }
export type Id = string
export class Cart {
  items = []
  constructor(owner: string) {}
  add(item: number) {}
  static load(path: string) {}
}
export function total(cart: Cart) {}
export default function main(port: number) {}
""",
    "src/all.ts": "export * from './cart'\n",
    "src/app.ts": """import main, { Cart, Color, LIMIT as MOST, type Line } from './cart'
import type { Id } from './cart'
import { total } from './all'
export function run(line: Line, id: Id) {
  const cart = new Cart('me')
  cart.add(MOST)
  log(cart.items)
  Cart.load('a')
  total(cart)
  main(80)
  log(Color.Red)
  return line.price
}
""",
}
JAVASCRIPT = {
    "cart.js": """const LIMIT = 3
function total(cart) {}
function tax(cart) {}
class Cart {
  add(item) {}
}
module.exports = { LIMIT, total, tax, Cart }
""",
    "app.js": """const { total, Cart } = require('./cart')
const carts = require('./cart')
const cart = new Cart()
cart.add(1)
total(cart)
carts.tax(cart)
""",
}
GO = {
    "cart/cart.go": """package cart
const Limit = 3
type Line struct {
\tPrice int
}
type Cart struct{}
type Store interface {
\tSave(c *Cart)
}
func New(owner string) *Cart { return nil }
func (c *Cart) Add(item int) {}
""",
    "go.mod": "module example.com/shop\n",
    "main.go": """package main
import carts "example.com/shop/cart"
func run(s carts.Store) {
\tc := carts.New("me")
\tc.Add(carts.Limit)
\ts.Save(c)
\tuse(carts.Line{Price: 1})
}
""",
}
RUST = {
    "src/cart.rs": """pub const LIMIT: u8 = 3;
pub enum Color { Red, Blue }
pub struct Line { pub price: u8, pub count: u8 }
pub struct Cart;
impl Cart {
    pub fn new(owner: u8) -> Self { Cart }
    pub fn add(&self, item: u8) {}
}
pub fn total(cart: &Cart) -> u8 { 1 }
pub fn tax(rate: u8) -> u8 { 1 }
pub fn ship(to: u8) {}
pub fn pack(size: u8) {}
""",
    "Cargo.toml": '[package]\nname = "my-shop"\n',
    "src/lib.rs": "pub mod cart;\nmod app;\npub use cart::pack;\n",
    "tests/ship.rs": "use my_shop::cart::ship;\nfn sends() {\n    ship(1);\n    my_shop::pack(1);\n}\n",
    "src/app.rs": """use crate::cart::{total as sum, Cart, Color, Line, LIMIT};
fn run(line: &Line) -> u8 {
    let cart = Cart::new(1);
    cart.add(LIMIT);
    sum(&cart);
    paint(Color::Red);
    println!("{}", crate::cart::tax(2));
    keep(Line { count: 1, ..other() });
    line.price
}
""",
}
JAVA = {
    "shop/Cart.java": """package shop;
public class Cart {
    public static final int LIMIT = 3;
    public enum Color { RED, BLUE }
    public int size;
    public Cart(String owner) {}
    public void add(int item) {}
    public static int total(int a) { return a; }
    public static Cart load(String path) { return null; }
    public void clear() {}
    public Cart open() { return this; }
    public record Line(int price) {}
}
""",
    "app/App.java": """package app;
import shop.*;
import static shop.Cart.total;
class App {
    int run() {
        var cart = new Cart("me");
        cart.add(Cart.LIMIT);
        total(1);
        paint(Cart.Color.RED);
        Cart.load("a").open().clear();
        use(new Cart.Line(1).price());
        return cart.size;
    }
}
""",
}
KOTLIN = {
    "shop/Cart.kt": """package shop
const val LIMIT = 3
enum class Color { RED, BLUE }
data class Line(val price: Int)
class Cart(owner: String) {
  fun add(item: Int) {}
  companion object {
    fun load(path: String) {}
  }
}
object Prices {
  fun tax(rate: Int) {}
}
fun total(cart: Cart) {}
fun String.toSlug(size: Int) = this
""",
    "app/App.kt": """package app
import shop.*
import shop.total as sum
fun run(line: Line): Int {
  val cart = Cart("me")
  cart.add(LIMIT)
  Cart.load("a")
  Prices.tax(1)
  sum(cart)
  paint(Color.RED)
  "a".toSlug(1)
  return line.price
}
""",
}
C = {
    "cart.h": """#ifndef CART_H
#define CART_H
#define LIMIT 3
#define TWICE(a) (2 * (a))
enum color { RED, BLUE };
struct line { int price; };
typedef struct { int size; } cart_t;
static inline int total(int a) { return a; }
extern int cart_count;
#endif
""",
    "app.c": """#include "cart.h"
int run(struct line *line) {
    cart_t cart;
    paint(RED);
    total(LIMIT);
    use(TWICE(cart_count));
    use(cart.size);
    return line->price;
}
""",
}
CPP = {
    "cart.hpp": """namespace shop {
constexpr int kLimit = 3;
enum class Color { Red, Blue };
class Cart {
 public:
  Cart(int id, int owner);
  void add(int item);
  static void load(int path);
  int size;
};
int total(int a);
}
""",
    "app.cpp": """#include "cart.hpp"
int run() {
  shop::Cart cart(1, 2);
  cart.add(shop::kLimit);
  shop::Cart::load(1);
  shop::total(1);
  paint(shop::Color::Red);
  return cart.size;
}
""",
}
CSHARP = {
    "Cart.cs": """namespace Shop
{
    public enum Color { Red, Blue }
    public record Line(int Price);
    public class Cart
    {
        public const int Limit = 3;
        public int Size { get; set; }
        public string Note { get; set; }
        public Cart(string owner) {}
        public void Add(int item) {}
        public static void Load(string path) {}
    }
    public static class Words
    {
        public static string ToSlug(this string text, int size) => text;
    }
}
""",
    "App.cs": """using Shop;
class App
{
    int Run(Line line)
    {
        var cart = new Cart("me");
        cart.Add(Cart.Limit);
        Cart.Load("a");
        Paint(Color.Red);
        Use(line.Price, new Line(1));
        "a".ToSlug(1);
        cart.Note = "a";
        return cart.Size;
    }
}
""",
}
RUBY = {
    "lib/cart.rb": """module Shop
  LIMIT = 3
  class Cart
    attr_reader :items
    def initialize(owner)
    end
    def add(item)
    end
    def empty?
    end
    def self.restore(path)
    end
  end
  module Prices
    def with_tax(rate)
    end
  end
end
""",
    "lib/app.rb": """class App
  include Shop::Prices
  def run
    cart = Shop::Cart.new("me")
    cart.add Shop::LIMIT
    puts cart.items
    puts cart.empty?
    Shop::Cart.restore("a")
    with_tax(1)
  end
end
""",
}
PHP = {
    "src/Cart.php": """<?php
namespace Shop;
enum Color { case Red; case Blue; }
class Cart {
    const LIMIT = 3;
    public $items = [];
    public function __construct(public string $owner) {}
    public function add($item) {}
    public function clear() {}
    public static function load($path) {}
}
trait Prices {
    public function withTax($rate) {}
}
function total($cart) {}
""",
    "src/App.php": """<?php
namespace App;
use Shop\\{Color, Prices};
use Shop\\Cart;
use function Shop\\total;
class App {
    use Prices;
    private Cart $kept;
    function run() {
        $cart = new Cart('me');
        $cart->add(Cart::LIMIT);
        show($cart->items);
        show($cart->owner);
        \\Shop\\Cart::load('a');
        $this->kept->clear();
        show('tax: '.$this->withTax(1));
        paint(Color::Red);
        total($cart);
    }
}
""",
}
SWIFT = {
    "Sources/Shop/Cart.swift": """let limit = 3
enum Color { case red, blue }
struct Line {
    var price: Int
}
class Cart {
    init(owner: String) {}
    func add(item: Int) {}
    static func load(_ path: String) {}
}
extension Cart {
    func clear() {}
}
func total(of cart: Cart) {}
""",
    "Sources/Shop/App.swift": """func run(line: Line) -> Int {
    let cart = Cart(owner: "me")
    cart.add(item: limit)
    Cart.load("a")
    cart.clear()
    total(of: cart)
    paint(Color.red)
    return line.price
}
""",
}
