//! Finds the syntax at an offset, and what encloses it.

use trafspec_grammar::tree::{
    Attribute, Binder, Block, BlockKind, Call, Definition, Expect, Expr, ExprKind, Family, File, Include, ItemKind,
    Name, Parameter, Search, Span, Statement, StatementKind, Step, Test,
};

#[derive(Default)]
pub(super) struct Place<'a> {
    offset: usize,
    pub test: Option<&'a Test>,
    /// Those whose block holds the offset, outermost first.
    pub searches: Vec<&'a Search>,
    pub block: Option<&'a Block>,
    /// This is the `include` whose block holds the offset, with its number among the file's items.
    pub include: Option<(usize, &'a Include)>,
    /// Those that are in scope, outermost first. A test's own are among its declarations instead.
    pub variables: Vec<Variables<'a>>,
    /// The word or literal at the offset.
    pub target: Option<(Target<'a>, Span)>,
}

#[derive(Clone, Copy)]
pub(super) enum Variables<'a> {
    Family(&'a Family),
    /// In a family's own head, where only the earlier variables are known.
    Binder(&'a Binder),
    Parameter(&'a Parameter),
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    /// The name of a value, where it is used or declared, and the steps of the path that it starts.
    Value(&'a str, &'a [Step]),
    /// The name of a function or a header, with the call unless this is its declaration.
    Function(&'a str, Option<&'a Expr>),
    /// `ttl` in `ipv4(ttl = 1)`, with its value.
    Label(&'a Call, &'a Name, &'a Expr),
    /// The word after a dot: the path's base, and its steps up to and with this one.
    Member(&'a Expr, &'a [Step]),
    Attribute(&'a Attribute),
    Literal(&'a Expr),
    Import(&'a str),
}

impl<'a> Place<'a> {
    pub fn find(file: &'a File, offset: usize) -> Self {
        let mut place = Self { offset, ..Self::default() };
        let Some(number) = file.items.iter().position(|item| place.is_in(item.span)) else { return place };
        let item = &file.items[number];
        if let ItemKind::Include(include) = &item.kind
            && offset > include.path.span.end
        {
            place.include = Some((number, include));
        }
        match &item.kind {
            ItemKind::Let(definition) | ItemKind::Param(definition) => place.definition(definition),
            ItemKind::Import { path } => place.word(path.span, Target::Import(&path.text)),
            ItemKind::Include(include) => {
                place.word(include.path.span, Target::Import(&include.path.text));
                for default in &include.defaults {
                    place.declared(&default.name);
                    place.expr(&default.value);
                }
            }
            ItemKind::Expect(expect) => place.expect(expect),
            ItemKind::Block(block) => place.block(block),
            ItemKind::Test(test) if !place.family_head(test.family.as_ref()) => {
                place.test = Some(test);
                place.statements(&test.statements);
            }
            ItemKind::Test(_) | ItemKind::Broken(_) => {}
        }
        place
    }

    /// The variables in scope, innermost first.
    pub fn variable_names(&self) -> impl Iterator<Item = &'a Name> {
        self.variables.iter().rev().flat_map(|variables| match *variables {
            Variables::Family(family) => family.binders.iter().map(|binder| &binder.name).collect(),
            Variables::Binder(Binder { name, .. }) | Variables::Parameter(Parameter { name, .. }) => vec![name],
        })
    }

    /// A cursor just after a word is still on it.
    fn is_in(&self, span: Span) -> bool {
        (span.start..=span.end).contains(&self.offset)
    }

    fn word(&mut self, span: Span, target: Target<'a>) {
        if self.is_in(span) {
            self.target = Some((target, span));
        }
    }

    fn declared(&mut self, name: &'a Name) {
        self.word(name.span, Target::Value(&name.text, &[]));
    }

    fn definition(&mut self, Definition { name, parameters, value }: &'a Definition) {
        match parameters {
            Some(_) => self.word(name.span, Target::Function(&name.text, None)),
            None => self.declared(name),
        }
        for parameter in parameters.iter().flatten() {
            self.each(&parameter.default);
            if self.target.is_some() {
                return;
            }
            self.variables.push(Variables::Parameter(parameter));
            self.declared(&parameter.name);
        }
        self.expr(value);
    }

    /// Whether the offset is in the `for` itself.
    fn family_head(&mut self, family: Option<&'a Family>) -> bool {
        let Some(family) = family.filter(|family| self.is_in(family.span)) else { return false };
        for binder in &family.binders {
            self.expr(&binder.values);
            if self.target.is_some() {
                return true;
            }
            self.variables.push(Variables::Binder(binder));
            self.declared(&binder.name);
        }
        self.each(&family.filter);
        true
    }

    fn expect(&mut self, expect: &'a Expect) {
        if !self.family_head(expect.family.as_ref()) {
            self.variables.extend(expect.family.as_ref().map(Variables::Family));
            self.expr(&expect.condition);
        }
    }

    fn block(&mut self, block: &'a Block) {
        let is_header = block.kind == BlockKind::Header;
        match is_header {
            true => self.word(block.name.span, Target::Function(&block.name.text, None)),
            false => self.declared(&block.name),
        }
        if self.target.is_some() || self.family_head(block.family.as_ref()) {
            return;
        }
        self.variables.extend(block.family.as_ref().map(Variables::Family));
        if let Some(like) = block.like.as_ref().filter(|like| self.is_in(like.span)) {
            match &like.kind {
                ExprKind::Name(base) if is_header => return self.word(like.span, Target::Function(base, None)),
                // A test's own `stream voice like voice` adapts the one at the top level.
                ExprKind::Name(base) if *base == block.name.text && self.searches.is_empty() => self.test = None,
                // That of a search adapts the test's.
                ExprKind::Name(base) if *base == block.name.text => drop(self.searches.pop()),
                _ => {}
            }
            return self.expr(like);
        }
        self.block = Some(block);
        for attribute in &block.attributes {
            self.word(attribute.name.span, Target::Attribute(attribute));
            self.expr(&attribute.value);
        }
    }

    fn statements(&mut self, statements: &'a [Statement]) {
        let Some(statement) = statements.iter().find(|statement| self.is_in(statement.span)) else { return };
        match &statement.kind {
            StatementKind::Let(definition) => self.definition(definition),
            StatementKind::Block(block) => self.block(block),
            StatementKind::Expect(expect) => self.expect(expect),
            StatementKind::Send(send) => self.each(send.traffic.iter().chain(&send.after).chain(&send.duration)),
            StatementKind::Settle(time) | StatementKind::Wait(time) | StatementKind::Watch { every: time, .. } => {
                self.expr(time);
            }
            StatementKind::Do { after, every, .. } => self.each(after.iter().chain(every)),
            StatementKind::AllowDown { ports } => self.expr(ports),
            StatementKind::Link { ports, after, .. } => self.each([ports, after]),
            StatementKind::Trial { statements, .. } => self.statements(statements),
            StatementKind::Search(search) if self.offset <= search.values.span.end => {
                self.declared(&search.name);
                self.expr(&search.values);
            }
            StatementKind::Search(search) => {
                self.searches.push(search);
                self.statements(&search.statements);
            }
            StatementKind::Measure { name, procedure } => {
                self.declared(name);
                self.expr(procedure);
            }
            StatementKind::Finally { .. } | StatementKind::Tag(_) => {}
        }
    }

    fn each(&mut self, all: impl IntoIterator<Item = &'a Expr>) {
        all.into_iter().for_each(|expr| self.expr(expr));
    }

    fn expr(&mut self, expr: &'a Expr) {
        if !self.is_in(expr.span) {
            return;
        }
        match &expr.kind {
            ExprKind::Name(name) => self.word(expr.span, Target::Value(name, &[])),
            ExprKind::Number { .. } | ExprKind::Address(..) => self.word(expr.span, Target::Literal(expr)),
            ExprKind::Text(_) | ExprKind::Bool(_) | ExprKind::All | ExprKind::Broken => {}
            ExprKind::List(items) => self.each(items),
            ExprKind::Comprehension(item, family) => {
                if !self.family_head(Some(family)) {
                    self.variables.push(Variables::Family(family));
                    self.expr(item);
                }
            }
            ExprKind::Group(inner) | ExprKind::Negate(inner) | ExprKind::Not(inner) => self.expr(inner),
            ExprKind::Call(call) => {
                self.word(call.name.span, Target::Function(&call.name.text, Some(expr)));
                self.arguments(call);
            }
            ExprKind::Path(base, steps) => self.path(base, steps),
            ExprKind::Chain(first, links) => {
                self.expr(first);
                self.each(links.iter().map(|link| &link.operand));
            }
            ExprKind::Near { value, target, tolerance } => self.each([&**value, target, tolerance]),
            ExprKind::If { branches, otherwise } => {
                self.each(branches.iter().flat_map(|(condition, value)| [condition, value]));
                self.expr(otherwise);
            }
        }
    }

    fn arguments(&mut self, call: &'a Call) {
        for argument in &call.arguments {
            if let Some(label) = &argument.name {
                self.word(label.span, Target::Label(call, label, &argument.value));
            }
            self.expr(&argument.value);
        }
    }

    fn path(&mut self, base: &'a Expr, steps: &'a [Step]) {
        match &base.kind {
            ExprKind::Name(name) => self.word(base.span, Target::Value(name, steps)),
            _ => self.expr(base),
        }
        for (at, step) in steps.iter().enumerate() {
            match step {
                Step::Member(name) => self.word(name.span, Target::Member(base, &steps[..=at])),
                Step::Method(call) => {
                    self.word(call.name.span, Target::Member(base, &steps[..=at]));
                    self.arguments(call);
                }
                Step::Index(indices, _) => self.each(indices),
            }
        }
    }
}
