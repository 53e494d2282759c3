//! Says why text does not parse, in the words of the person who wrote it.

use pest::Parser;
use pest::error::{Error, ErrorVariant, InputLocation};

use crate::commas::SplitNumber;
use crate::scan::{is_word_char, token_at};
use crate::tree::Span;
use crate::{Grammar, Rule, SyntaxError};

const DECLARATIONS: &[&str] = &[
    "port", "stream", "flow", "replay", "listen", "dut", "test", "let", "param", "import", "include", "header",
    "expect",
];
const STATEMENTS: &[&str] = &[
    "send", "expect", "settle", "trial", "search", "measure", "watch", "do", "allow", "link", "wait", "finally", "let",
    "stream", "flow", "replay", "listen", "dut", "tag",
];

/// The place where parsing stopped.
struct Stop<'a> {
    /// What was being parsed, from `start`.
    goal: Rule,
    start: usize,
    at: usize,
    text: &'a str,
    token: &'a str,
    expected: &'a [Rule],
}

/// Explains the failure of `goal` on the text from `start` on.
pub(crate) fn explain(text: &str, start: usize, goal: Rule, error: &Error<Rule>) -> SyntaxError {
    let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
    let at = start + offset;
    let ErrorVariant::ParsingError { positives, .. } = &error.variant else {
        return SyntaxError::too_deep(Span { start: at, end: at });
    };
    let stop = Stop { goal, start, at, text, token: token_at(&text[at..]), expected: positives };
    (stop.stray_character())
        .or_else(|| stop.comma_in_number())
        .or_else(|| stop.wrong_start())
        .or_else(|| stop.unclosed_bracket())
        .or_else(|| stop.familiar_slip())
        .unwrap_or_else(|| stop.unexpected())
}

impl Stop<'_> {
    fn error(&self, message: impl Into<String>) -> SyntaxError {
        let span = if self.at_line_end() {
            // A line's end has no width, so point at what stands before it.
            let before = self.text[..self.at].trim_end();
            Span { start: before.char_indices().next_back().map_or(0, |(at, _)| at), end: before.len() }
        } else {
            Span { start: self.at, end: self.at + self.token.len() }
        };
        SyntaxError::new(span, message)
    }

    fn at_line_end(&self) -> bool {
        matches!(self.token, "" | "\n" | "\r")
    }

    fn expects(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| self.expected.contains(rule))
    }

    fn expects_value(&self) -> bool {
        self.expects(&[Rule::expression, Rule::operand, Rule::argument, Rule::number, Rule::calculation])
    }

    fn before(&self) -> &str {
        self.text[self.start..self.at].trim_end()
    }

    fn stray_character(&self) -> Option<SyntaxError> {
        let rest = &self.text[self.at..];
        let starts = |symbol| rest.starts_with(symbol);
        let (message, help) = match self.token {
            "“" | "”" | "„" | "‘" | "’" | "«" | "»" => {
                ("this is a smart quote, as word processors make", "text goes between plain quotes: \"…\"")
            }
            "'" => ("text cannot go between single quotes", "use double quotes: \"…\""),
            "\"" if rest.lines().next()?.contains(['“', '”']) => {
                ("this text ends with a smart quote, as word processors make", "end it with a plain quote: \"")
            }
            "\"" => ("this text has no closing quote", "end it with \" on the same line"),
            "–" | "—" | "−" => ("this is a typographic dash, as word processors make", "write a plain `-`"),
            ";" => ("a spec has no semicolons", "a line break or a comma ends an attribute"),
            "$" => ("a name takes no `$`", "write the name alone, and declare it with `param name = value`"),
            "&" => ("`&` is not an operator", "write `and`"),
            "|" => ("`|` is not an operator", "write `or`, or a list such as `[syn, ack]`"),
            "!" if !starts("!=") => ("`!` is not an operator", "write `not`"),
            "%" => ("`%` can only follow a number, as in `5%`", "for a remainder, write `mod(a, b)`"),
            "/" | "*" if starts("//") || starts("/*") || self.text[..self.at].ends_with('/') => {
                ("this is not how a comment starts", "a comment runs from `#` to the end of its line")
            }
            _ => return None,
        };
        Some(self.error(message).help(help))
    }

    fn comma_in_number(&self) -> Option<SyntaxError> {
        let comma = if self.token == "," { self.at } else { self.text[..self.at].strip_suffix(',')?.len() };
        let number = Grammar::parse(Rule::number, &self.text[comma + 1..]).ok()?.as_str();
        Some(SplitNumber::at(self.text, comma, number)?.error(""))
    }

    /// The first word already fails.
    fn wrong_start(&self) -> Option<SyntaxError> {
        if self.at != self.start || self.goal == Rule::calculation {
            return None;
        }
        let token = self.token;
        if token == "for" && self.text[self.at..].lines().next()?.trim_end().ends_with('{') {
            return Some(self.error("a spec has no loops").help("declare a family: `test name for x in [1, 2] { … }`"));
        }
        if matches!(token, "and" | "or" | "within" | "for" | "after" | "then" | "else" | "+" | "-" | "*") {
            return Some(
                self.error(format!("a line cannot start with `{token}`"))
                    .help("join it to the line before; only `/`, and anything inside `(…)` or `[…]`, carries on"),
            );
        }
        let (what, keywords) = match self.goal {
            Rule::attribute => {
                return Some(self.error(format!("expected an attribute such as `rate = 10%`, found {}", self.found())));
            }
            Rule::statement => ("statement", STATEMENTS),
            _ if token == "}" => return Some(self.error("this `}` closes nothing").help("remove it")),
            _ => ("declaration", DECLARATIONS),
        };
        let help = match trafspec_names::did_you_mean(token, keywords) {
            _ if STATEMENTS.contains(&token) => format!("`{token}` belongs inside a test: `test name {{ … }}`"),
            _ if self.text[self.at + token.len()..].trim_start().starts_with('=') => {
                format!("to give a value a name, write `let {token} = …`")
            }
            _ if matches!(token, "assert" | "check" | "verify" | "require") => "did you mean `expect`?".to_owned(),
            Some(question) => question,
            None => format!("a {what} starts with one of: {}", keywords.join(", ")),
        };
        Some(self.error(format!("expected a {what}, found {}", self.found())).help(help))
    }

    /// A bracket that is still open when a later line, a `}` or the end of the text stops the parser.
    fn unclosed_bracket(&self) -> Option<SyntaxError> {
        let (mut open, mut at) = (Vec::new(), self.start);
        while at < self.at {
            let token = token_at(&self.text[at..]);
            match token {
                "(" | "[" => open.push(at),
                ")" | "]" => drop(open.pop()),
                _ => {}
            }
            at += token.len();
        }
        let start = open.pop()?;
        let (opener, closer) = if self.text[start..].starts_with('(') { ('(', ')') } else { ('[', ']') };
        let starts_line = self.text[self.start + self.before().len()..self.at].contains('\n');
        let next_bracket = self.text[self.at..].chars().find(|c| "()[]{}".contains(*c));
        (matches!(self.token, "" | "}") || starts_line && next_bracket != Some(closer)).then(|| {
            SyntaxError::new(Span { start, end: start + 1 }, format!("this `{opener}` is never closed"))
                .help(format!("add the missing `{closer}`"))
        })
    }

    fn familiar_slip(&self) -> Option<SyntaxError> {
        let (token, before) = (self.token, self.before());
        let reserved = Grammar::parse(Rule::reserved, token).is_ok();
        if reserved && self.expects(&[Rule::name, Rule::parameter, Rule::binder]) && !self.expects_value() {
            return Some(self.error(format!("`{token}` is a reserved word")).help("choose another name"));
        }
        let after_value = self.expects(&[Rule::operator]);
        let after_digit = before.ends_with(|c: char| c.is_ascii_digit());
        let next = self.text[self.at + token.len()..].trim_start();
        let help = match token {
            ":" => "a name takes its value with `=`".to_owned(),
            "=" if after_value && next.starts_with(['<', '>']) => format!("write `{}=`", &next[..1]),
            "=" if after_value && token_at(before) == "expect" => "a comparison is written `==`".to_owned(),
            "-" if !self.expects_value() => "a name cannot hold `-`; use `_`".to_owned(),
            "." if self.expects_value() => "a fraction starts with a digit, as in `0.5`".to_owned(),
            "like" if token_at(before) == "test" => "a test cannot be `like` another; use a family".to_owned(),
            "from" | "to" | "at" if after_value && token_at(before) == "send" => {
                "`from`, `to` and `rate` belong in the stream; `send` takes only `after` and `for`".to_owned()
            }
            _ if self.goal == Rule::statement && token_at(before) == "tag" => {
                "tags are names with commas between them, as in `tag smoke, long_soak`".to_owned()
            }
            _ if self.goal == Rule::search_head && !after_value => "write `search name in list { … }`".to_owned(),
            _ if self.goal == Rule::statement && token_at(before) == "allow" => "write `allow b down`".to_owned(),
            _ if self.goal == Rule::statement && token_at(before) == "link" => {
                "write `link b down after 1s`, or `link b up after 2s`".to_owned()
            }
            _ if self.expects(&[Rule::text]) && !self.expects_value() => {
                format!("write `{} \"file.traf\"`", token_at(before))
            }
            _ if self.goal == Rule::attribute && self.expects(&[Rule::equals]) && before == token_at(before) => {
                match self.at_line_end() || matches!(token, "," | "}") {
                    true => format!("write `{before} = value`; several values go in a list, as in `to = [a, b]`"),
                    false => format!("put `=` after `{before}`"),
                }
            }
            _ if self.expects(&[Rule::name]) && DECLARATIONS.contains(&before) && before != "expect" => {
                format!("a name is one word that starts with a letter, with no quotes: `{before} my_name`")
            }
            _ if self.expects(&[Rule::open_brace]) && !after_value && next.starts_with('{') => {
                "a name is one word; join its parts with `_`".to_owned()
            }
            _ if self.expects(&[Rule::open_brace]) && !after_value && token_at(before) == "port" => {
                format!("its attributes go in braces: `{before} {{ speed = 1Gbps }}`")
            }
            _ if self.expects(&[Rule::word]) && before.strip_suffix('.').is_some_and(ends_with_digit) => {
                "a fraction needs a digit after its dot, as in `1.0`".to_owned()
            }
            _ if self.at_line_end() && before.ends_with('/') => {
                "to carry on, put the `/` at the start of the next line".to_owned()
            }
            _ if self.expects(&[Rule::kw_else]) => "the form is `if condition then x else y`".to_owned(),
            _ if !after_value || reserved || !token.starts_with(is_word_char) => return None,
            _ if next.starts_with('=') && !next.starts_with("==") => format!("put a comma before `{token}`"),
            _ if next.starts_with('(') && before.ends_with(')') => "headers are stacked with `/`".to_owned(),
            _ if token_at(before) == "send" && token.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("for a duration, write `for {token}`")
            }
            _ if after_digit && token.starts_with(|c: char| c.is_ascii_digit()) && self.goal == Rule::attribute => {
                "a number holds no spaces; group its digits with `_`, as in `10_000`".to_owned()
            }
            _ if after_digit && token.starts_with(char::is_alphabetic) => {
                format!("`{token}` is not a unit; units look like `64B`, `10Gbps`, `1000pps`, `5ms` and `2s`")
            }
            _ => return None,
        };
        Some(self.unexpected().help(help))
    }

    fn found(&self) -> String {
        match self.token {
            "" => "the end of the text".to_owned(),
            "\n" | "\r" => "the end of the line".to_owned(),
            token if token.starts_with('"') => "quoted text".to_owned(),
            token if token.chars().count() > 40 => "a long word".to_owned(),
            token if token.starts_with(|c: char| c.is_ascii_graphic() || c.is_alphanumeric()) => format!("`{token}`"),
            token => format!("the character U+{:04X}", token.chars().next().map_or(0, u32::from)),
        }
    }

    fn unexpected(&self) -> SyntaxError {
        const WORDS: &[(&[Rule], &str)] = &[
            (&[Rule::kw_then], "`then`"),
            (&[Rule::kw_else], "`else`"),
            (&[Rule::close_paren], "`,` or `)`"),
            (&[Rule::close_bracket], "`,` or `]`"),
            (&[Rule::open_brace], "`{`"),
            (&[Rule::end, Rule::EOI], "the end of the line"),
            (&[Rule::equals], "`=`"),
            (&[Rule::kw_in], "`in`"),
            (&[Rule::kw_up], "`down` or `up`"),
            (&[Rule::kw_down], "`down`"),
            (&[Rule::kw_do], "`do`"),
            (&[Rule::every, Rule::kw_every], "`every`"),
            (&[Rule::after, Rule::kw_after], "`after`"),
            (&[Rule::text], "a file name in quotes"),
        ];
        let wanted = if self.expects_value() {
            "a value"
        } else if self.expects(&[Rule::name, Rule::word, Rule::parameter, Rule::binder]) {
            "a name"
        } else {
            WORDS.iter().find(|(rules, _)| self.expects(rules)).map_or("something else", |(_, words)| words)
        };
        self.error(format!("expected {wanted}, found {}", self.found()))
    }
}

fn ends_with_digit(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit())
}
