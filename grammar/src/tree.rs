//! The syntax tree. It keeps spellings, parentheses and the places of comments, so a file can be printed again.

/// A range of bytes in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Default)]
pub struct File {
    pub items: Vec<Item>,
    /// Each from its `#` to the end of its line.
    pub comments: Vec<Span>,
}

#[derive(Debug)]
pub struct Item {
    pub kind: ItemKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ItemKind {
    Let(Definition),
    Param(Definition),
    Import {
        path: Name,
    },
    Include(Include),
    Expect(Expect),
    Block(Block),
    Test(Test),
    /// Text with a syntax error, and the name that it seems to declare.
    Broken(Option<Name>),
}

/// `include "file.traf" { name = value }`
#[derive(Debug)]
pub struct Include {
    pub path: Name,
    /// New defaults for the file's `param`s.
    pub defaults: Vec<Attribute>,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    /// Present for a function, even one that takes nothing.
    pub parameters: Option<Vec<Parameter>>,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub default: Option<Expr>,
}

#[derive(Debug)]
pub struct Expect {
    pub condition: Expr,
    pub family: Option<Family>,
}

/// `for i in 1..4, j in 1..4 if i != j`
#[derive(Debug)]
pub struct Family {
    pub binders: Vec<Binder>,
    pub filter: Option<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Binder {
    pub name: Name,
    pub values: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Port,
    Stream,
    Flow,
    Replay,
    Listen,
    Dut,
    Header,
}

impl BlockKind {
    pub const ALL: [Self; 7] =
        [Self::Port, Self::Stream, Self::Flow, Self::Replay, Self::Listen, Self::Dut, Self::Header];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Port => "port",
            Self::Stream => "stream",
            Self::Flow => "flow",
            Self::Replay => "replay",
            Self::Listen => "listen",
            Self::Dut => "dut",
            Self::Header => "header",
        }
    }
}

/// A declaration made of attributes.
#[derive(Debug)]
pub struct Block {
    pub kind: BlockKind,
    pub name: Name,
    pub family: Option<Family>,
    pub like: Option<Expr>,
    pub attributes: Vec<Attribute>,
    /// An attribute is missing from the tree because of a syntax error.
    pub damaged: bool,
}

#[derive(Debug)]
pub struct Attribute {
    pub name: Name,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Test {
    pub name: Name,
    pub family: Option<Family>,
    pub statements: Vec<Statement>,
    /// A statement, perhaps one in a trial, is missing from the tree because of a syntax error.
    pub damaged: bool,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    Let(Definition),
    Block(Block),
    Send(Send),
    Settle(Expr),
    Expect(Expect),
    Trial { name: Name, statements: Vec<Statement> },
    Search(Search),
    Watch { probe: Name, every: Expr },
    Do { action: Name, after: Option<Expr>, every: Option<Expr> },
    AllowDown { ports: Expr },
    Link { ports: Expr, up: bool, after: Expr },
    Wait(Expr),
    Finally { action: Name },
    Tag(Vec<Name>),
    Measure { name: Name, procedure: Expr },
}

/// `search name in list { … }`
#[derive(Debug)]
pub struct Search {
    pub name: Name,
    pub values: Expr,
    pub statements: Vec<Statement>,
}

#[derive(Debug)]
pub struct Send {
    pub traffic: Vec<Expr>,
    pub after: Option<Expr>,
    pub duration: Option<Expr>,
    pub rate: Option<Expr>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    /// `digits` is decimal, `0x…` or `0b…`, with any underscores. `unit` is as spelled, and may be empty.
    Number {
        digits: String,
        unit: String,
    },
    /// Shaped like an address, but not checked. It includes any `/24`.
    Address(AddressKind, String),
    Text(String),
    Bool(bool),
    All,
    Name(String),
    List(Vec<Expr>),
    /// `[item for i in list if condition]`
    Comprehension(Box<Expr>, Box<Family>),
    Group(Box<Expr>),
    Call(Call),
    /// `base.a[1].at(b)`
    Path(Box<Expr>, Vec<Step>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    /// Operators of one precedence, applied from the left. A comparison or a range has exactly one.
    Chain(Box<Expr>, Vec<Link>),
    /// `value ~= target within tolerance`
    Near {
        value: Box<Expr>,
        target: Box<Expr>,
        tolerance: Box<Expr>,
    },
    /// Pairs of a condition and its value: one for `if`, and one for each `else if`.
    If {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// Stands where a syntax error was reported.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    Mac,
    Ipv4,
    Ipv6,
}

#[derive(Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Debug)]
pub enum Step {
    Member(Name),
    Method(Call),
    Index(Vec<Expr>, Span),
}

impl Step {
    pub fn span(&self) -> Span {
        match self {
            Self::Member(Name { span, .. }) | Self::Method(Call { span, .. }) | Self::Index(_, span) => *span,
        }
    }
}

#[derive(Debug)]
pub struct Link {
    pub operator: Operator,
    pub operand: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Range,
    Add,
    Subtract,
    Multiply,
    /// Divides numbers, and stacks headers.
    Divide,
}

impl Operator {
    const SYMBOLS: [(Self, &'static str); 13] = [
        (Self::Or, "or"),
        (Self::And, "and"),
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::Less, "<"),
        (Self::LessOrEqual, "<="),
        (Self::Greater, ">"),
        (Self::GreaterOrEqual, ">="),
        (Self::Range, ".."),
        (Self::Add, "+"),
        (Self::Subtract, "-"),
        (Self::Multiply, "*"),
        (Self::Divide, "/"),
    ];

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS.iter().find(|(operator, _)| *operator == self).map_or("", |(_, symbol)| symbol)
    }

    pub(crate) fn from_symbol(text: &str) -> Option<Self> {
        Self::SYMBOLS.iter().find(|(_, symbol)| *symbol == text).map(|(operator, _)| *operator)
    }
}
