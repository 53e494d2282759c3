//! The names in declarations and in the statements of tests.

use trafspec_grammar::tree::{
    Block, BlockKind, Definition, Expect, ExprKind, Family, Include, Item, ItemKind, Statement, StatementKind, Test,
};

use super::{Context, Meaning, SymbolKind, Walker};
use crate::scope::Table;
use crate::value::Value;

impl<'a> Walker<'a> {
    pub(super) fn item(&mut self, item: &'a Item, context: &Context<'a>) {
        match &item.kind {
            ItemKind::Let(definition) => self.definition(definition, SymbolKind::Let, context),
            ItemKind::Param(definition) => self.definition(definition, SymbolKind::Param, context),
            ItemKind::Expect(expect) => self.expect(expect, context),
            ItemKind::Block(block) => self.block(block, context),
            ItemKind::Test(test) => self.test(test, context),
            ItemKind::Import { .. } | ItemKind::Include(_) | ItemKind::Broken(_) => {}
        }
    }

    pub(super) fn include(&mut self, include: &'a Include, context: &Context<'a>) {
        for default in &include.defaults {
            let param = self.value(&default.name.text, context).unwrap_or(Meaning::Unknown);
            self.note(default.name.span, param, context);
            self.expr(&default.value, context);
        }
    }

    fn definition(&mut self, definition: &'a Definition, kind: SymbolKind, context: &Context<'a>) {
        let kind = if definition.parameters.is_some() { SymbolKind::Function } else { kind };
        self.declaration(&definition.name, kind, context);
        let mut inner = context.clone();
        for parameter in definition.parameters.iter().flatten() {
            self.each(&parameter.default, &inner);
            self.bind(&parameter.name, SymbolKind::Parameter, &mut inner);
        }
        self.expr(&definition.value, &inner);
    }

    /// Returns the context in which the family's variables are known.
    pub(super) fn family(&mut self, family: Option<&'a Family>, context: &Context<'a>) -> Context<'a> {
        let mut inner = context.clone();
        if let Some(family) = family {
            for binder in &family.binders {
                self.expr(&binder.values, &inner);
                self.bind(&binder.name, SymbolKind::Variable, &mut inner);
            }
            self.each(&family.filter, &inner);
        }
        inner
    }

    fn expect(&mut self, expect: &'a Expect, context: &Context<'a>) {
        let inner = self.family(expect.family.as_ref(), context);
        self.expr(&expect.condition, &inner);
    }

    fn block(&mut self, block: &'a Block, context: &Context<'a>) {
        let is_header = block.kind == BlockKind::Header;
        self.declaration(&block.name, SymbolKind::Block(block.kind), context);
        let inner = self.family(block.family.as_ref(), context);
        if let Some(like) = &block.like {
            match &like.kind {
                ExprKind::Name(base) if is_header => self.note(like.span, self.function(base, context), context),
                // A test's own `stream voice like voice` adapts the one at the top level, and a search's the test's.
                ExprKind::Name(base) if *base == block.name.text => {
                    let outer = context.scope.in_table(self.compiler.tables[context.scope.table].outer);
                    self.expr(like, &Context { scope: outer, variables: Vec::new() });
                }
                _ => self.expr(like, &inner),
            }
        }
        for attribute in &block.attributes {
            let name = &attribute.name;
            if is_header {
                self.note(name.span, self.field(&block.name.text, &name.text, &context.scope), context);
            } else {
                self.note(name.span, Meaning::Property, context);
            }
            match name.text.as_str() {
                "track" if !is_header => self.fields(&attribute.value, &inner),
                _ => self.expr(&attribute.value, &inner),
            }
        }
    }

    fn test(&mut self, test: &'a Test, context: &Context<'a>) {
        self.declaration(&test.name, SymbolKind::Test, context);
        self.family(test.family.as_ref(), context);
        let mut inner = context.clone();
        inner.scope.table = self.compiler.tables.len();
        self.compiler.tables.push(Table::default());
        self.probes.clear();
        for binder in test.family.iter().flat_map(|family| &family.binders) {
            self.given.insert(inner.scope.span(binder.name.span), SymbolKind::Variable);
            self.compiler.declare_given(&binder.name, Value::Bool(false), &inner.scope);
        }
        self.body(&test.statements, &inner);
    }

    fn body(&mut self, statements: &'a [Statement], context: &Context<'a>) {
        // Nobody reads this report, and a full one would stop the declaring.
        self.compiler.report = Default::default();
        let _ = self.compiler.declare_statements(statements, &context.scope);
        statements.iter().for_each(|statement| self.learn_kinds(statement, context));
        statements.iter().for_each(|statement| self.statement(statement, context));
    }

    /// A measure or a probe may be named above the statement that declares it.
    fn learn_kinds(&mut self, statement: &'a Statement, context: &Context<'a>) {
        match &statement.kind {
            StatementKind::Measure { name, .. } => {
                self.given.insert(context.scope.span(name.span), SymbolKind::Measure);
            }
            StatementKind::Watch { probe, .. } => {
                self.probes.entry(&probe.text).or_insert(context.scope.span(probe.span));
            }
            StatementKind::Trial { statements, .. } => statements.iter().for_each(|it| self.learn_kinds(it, context)),
            _ => {}
        }
    }

    fn statement(&mut self, statement: &'a Statement, context: &Context<'a>) {
        match &statement.kind {
            StatementKind::Let(definition) => self.definition(definition, SymbolKind::Let, context),
            StatementKind::Block(block) => self.block(block, context),
            StatementKind::Expect(expect) => self.expect(expect, context),
            StatementKind::Send(send) => {
                self.each(send.traffic.iter().chain(&send.rate).chain(&send.after).chain(&send.duration), context);
            }
            StatementKind::Settle(time) | StatementKind::Wait(time) => self.expr(time, context),
            StatementKind::Watch { probe, every } => {
                self.note(probe.span, self.probe(&probe.text).unwrap_or(Meaning::Unknown), context);
                self.expr(every, context);
            }
            StatementKind::Do { action, after, every } => {
                self.action(&action.text, action.span, context);
                self.each(after.iter().chain(every), context);
            }
            StatementKind::Finally { action } => self.action(&action.text, action.span, context),
            StatementKind::Tag(tags) => tags.iter().for_each(|tag| self.note(tag.span, Meaning::Tag, context)),
            StatementKind::AllowDown { ports } => self.expr(ports, context),
            StatementKind::Link { ports, after, .. } => self.each([ports, after], context),
            StatementKind::Trial { name, statements } => {
                self.declaration(name, SymbolKind::Trial, context);
                statements.iter().for_each(|statement| self.statement(statement, context));
            }
            StatementKind::Search(search) => {
                self.declaration(&search.name, SymbolKind::Search, context);
                self.expr(&search.values, context);
                let inner = Context { scope: self.compiler.round_scope(&context.scope), variables: Vec::new() };
                self.given.insert(inner.scope.span(search.name.span), SymbolKind::Search);
                self.compiler.declare_given(&search.name, Value::Bool(false), &inner.scope);
                self.body(&search.statements, &inner);
            }
            StatementKind::Measure { name, procedure } => {
                self.declaration(name, SymbolKind::Measure, context);
                self.procedure(procedure, context);
            }
        }
    }
}
