//! `search NAME in LIST { … }`. The block is compiled once for each value, so the runtime needs no compiler.

use std::collections::HashSet;

use trafspec_grammar::tree::{self, StatementKind};
use trafspec_ir::limits;
use trafspec_ir::program::{Round, Search, Step};
use trafspec_ir::source::Span;
use trafspec_ir::units::{Quantity, Time, Unit};

use super::{Outline, TEST_COST};
use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error};
use crate::scope::{Scope, Table};
use crate::value::{Given, Pending, Value};

/// Searches within searches. Each multiplies the time that a test takes, and deepens the JSON of its IR.
const MAX_NESTED_SEARCHES: usize = 4;

impl<'a> Compiler<'a> {
    /// What the name of a search stands for outside its block.
    pub(crate) fn found_by(&mut self, search: &'a tree::Search, scope: &Scope<'a>) -> Outcome<Value> {
        let list = self.search_list(search, scope)?;
        // The IR refuses a criterion on a list that has no one unit.
        let unit = unit_of(list.items()?).unwrap_or(Unit::Number);
        Ok(Pending::found_by(&search.name.text, unit, scope.span(search.name.span)))
    }

    fn search_list(&mut self, search: &'a tree::Search, scope: &Scope<'a>) -> Outcome<Given> {
        let list = self.given(&search.values, scope)?;
        let values = list.items()?;
        if values.is_empty() {
            return error(list.span, "this list is empty, so there is nothing to search").fail();
        }
        if values.len() > limits::SEARCH_VALUES {
            let [length, limit] = [values.len(), limits::SEARCH_VALUES].map(Quantity::number);
            return error(list.span, format!("a search takes up to {limit} values, and this list has {length}"))
                .help("take larger steps, as in `[100 * i for i in 1..1000]`")
                .fail();
        }
        self.charge(list.value.weight(), list.span)?;
        let mut seen = HashSet::new();
        for value in values {
            if matches!(value, Value::Pending(_)) {
                return error(list.span, "the values of a search must be known before the test runs")
                    .help("list shares of the result, and multiply in the block: `send s at share * t.pps`")
                    .fail();
            }
            if !seen.insert(value.key()) {
                return error(list.span, format!("this list has {} twice", value.label()))
                    .help("a search runs from easy to hard, so each value may come only once")
                    .fail();
            }
        }
        Ok(list)
    }

    /// `outline` holds the steps above the search.
    pub(super) fn search(
        &mut self,
        search: &'a tree::Search,
        scope: &Scope<'a>,
        outline: &Outline<'a>,
    ) -> Outcome<Step> {
        let span = scope.span(search.name.span);
        if outline.places.depth == MAX_NESTED_SEARCHES {
            return error(span, format!("searches may nest at most {MAX_NESTED_SEARCHES} deep")).fail();
        }
        if let Some(tag) = search.statements.iter().find(|it| matches!(it.kind, StatementKind::Tag(_))) {
            return error(scope.span(tag.span), "`tag` is for a whole test, not for a search")
                .help("move it out of the block")
                .fail();
        }
        let list = self.search_list(search, scope)?;
        let unit = unit_of(list.items()?);
        let mut rounds = Vec::new();
        for value in list.items()? {
            let mark = self.report.mark();
            let round = self.round(search, value, scope, outline, span);
            let round = self.report.recover(round);
            // Later values would mostly repeat what is wrong with this one.
            if self.report.label_errors_since(mark, span, &format!("when this is {}", value.label())) {
                return Err(Failure::Reported);
            }
            let value = unit.zip(value.quantity()).map(|(unit, quantity)| Quantity { unit, ..quantity });
            rounds.push(Round { value, ..round? });
        }
        Ok(Step::Search(Box::new(Search { name: search.name.text.clone(), span, rounds })))
    }

    fn round(
        &mut self,
        search: &'a tree::Search,
        value: &Value,
        outer: &Scope<'a>,
        above: &Outline<'a>,
        span: Span,
    ) -> Outcome<Round> {
        let inherited = self.tables[outer.table].names() + above.steps.len() + above.expects.len() / 16;
        self.charge(TEST_COST + search.statements.len() + inherited, span)?;
        let scope = self.round_scope(outer);
        self.declare_given(&search.name, value.clone(), &scope);

        // The steps above keep their places, so that the block can read them. `at` also looks into a measure.
        let stand_in = |step: &Outcome<Step>| match step {
            Ok(Step::Measure(_)) | Err(_) => step.clone(),
            Ok(_) => Ok(Step::Wait(Time::ZERO)),
        };
        let steps = above.steps.iter().map(stand_in).collect();
        let outline = Outline { steps, places: above.places.within_search(), ..Outline::default() };
        let (mut steps, finally) = self.steps(&search.name, &search.statements, outline, &scope)?;
        let dut = self.tables[scope.table].dut.take().map(Box::new);
        Ok(Round { label: value.label(), value: None, dut, steps: steps.split_off(above.steps.len()), finally })
    }

    /// The scope of one round, in which nothing is declared yet.
    pub(crate) fn round_scope(&mut self, outer: &Scope<'a>) -> Scope<'a> {
        self.tables.push(Table { outer: outer.table, ..Table::default() });
        outer.in_table(self.tables.len() - 1)
    }
}

/// The unit that all the values have, if they are numbers. A bare 0 fits any.
fn unit_of(values: &[Value]) -> Option<Unit> {
    let quantities: Vec<Quantity> = values.iter().map(Value::quantity).collect::<Option<_>>()?;
    let is_bare_zero = |quantity: &&Quantity| quantity.unit == Unit::Number && quantity.value.is_zero();
    let mut units = quantities.iter().filter(|quantity| !is_bare_zero(quantity)).map(|quantity| quantity.unit);
    let first = units.next().unwrap_or(Unit::Number);
    units.all(|unit| unit == first).then_some(first)
}
