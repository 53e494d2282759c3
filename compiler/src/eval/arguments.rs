//! Matches the arguments of a call to parameters.

use std::cell::RefCell;

use trafspec_grammar::tree::{Call, Name};
use trafspec_ir::source::{Problem, Span};

use super::Compiler;
use crate::failure::{Fail, Outcome, error, suggest};
use crate::scope::Scope;
use crate::value::Given;

/// The evaluated arguments of a call.
pub(crate) struct Arguments<'a> {
    pub function: &'a str,
    /// Of the whole call.
    pub span: Span,
    pub list: Vec<Argument<'a>>,
    /// Hears which parameters the function has, when an editor makes the call only to learn that.
    pub asked: Option<&'a RefCell<Vec<String>>>,
}

pub(crate) struct Argument<'a> {
    pub name: Option<(&'a str, Span)>,
    pub given: Given,
}

impl<'a> Compiler<'a> {
    pub(crate) fn arguments(&mut self, call: &'a Call, scope: &Scope<'a>) -> Outcome<Arguments<'a>> {
        self.arguments_except(call, scope, None)
    }

    /// Leaves out the argument of this name, whose value is a word that the caller reads for itself.
    pub(crate) fn arguments_except(
        &mut self,
        call: &'a Call,
        scope: &Scope<'a>,
        word: Option<&str>,
    ) -> Outcome<Arguments<'a>> {
        let evaluated =
            call.arguments.iter().filter(|it| it.name.as_ref().is_none_or(|name| Some(&*name.text) != word));
        let list = self.each(evaluated, |this, argument| {
            let name = argument.name.as_ref().map(|Name { text, span }| (text.as_str(), scope.span(*span)));
            Ok(Argument { name, given: this.given(&argument.value, scope)? })
        })?;
        Ok(Arguments { function: &call.name.text, span: scope.span(call.span), list, asked: None })
    }
}

impl Arguments<'_> {
    /// One slot for each parameter, filled by position and then by name.
    pub(crate) fn slots(&self, parameters: &[&str]) -> Outcome<Vec<Option<Given>>> {
        if let Some(asked) = self.asked {
            asked.replace(parameters.iter().map(|&name| name.to_owned()).collect());
        }
        let mut slots = vec![None; parameters.len()];
        let mut named = false;
        for (position, Argument { name, given }) in self.list.iter().enumerate() {
            named |= name.is_some();
            let slot = match *name {
                Some((name, span)) => parameters.iter().position(|known| *known == name).ok_or_else(|| {
                    error(span, format!("`{}` has no argument `{name}`", self.function)).help(suggest(
                        name,
                        parameters,
                        "arguments",
                    ))
                })?,
                None if position >= parameters.len() || named => return self.surplus(position, parameters).fail(),
                None => position,
            };
            if let Some(first) = slots[slot].replace(given.clone()) {
                return error(given.span, format!("`{}` is given twice", parameters[slot]))
                    .at(first.span, "first")
                    .fail();
            }
        }
        Ok(slots)
    }

    fn surplus(&self, position: usize, parameters: &[&str]) -> Problem {
        let span = self.list[position].given.span;
        let message = match parameters.len() {
            count if position < count => "an argument without a name cannot follow one with a name".to_owned(),
            1 => format!("`{}` takes 1 argument", self.function),
            count => format!("`{}` takes {count} arguments", self.function),
        };
        let is_number = |argument: &Argument| argument.given.value.quantity().is_some();
        let split_number =
            |pair: &&[Argument]| pair.iter().all(is_number) && pair[0].given.span.end + 1 == pair[1].given.span.start;
        error(span, message).help(match self.list.windows(2).find(split_number) {
            Some(_) => {
                "a comma separates arguments; in a number, write a decimal point (1.5) or `_` (1_000)".to_owned()
            }
            None => self.usage(parameters),
        })
    }

    fn usage(&self, parameters: &[&str]) -> String {
        format!("write `{}({})`", self.function, parameters.join(", "))
    }

    pub(crate) fn missing(&self, parameter: &str, parameters: &[&str]) -> Problem {
        error(self.span, format!("`{}` needs its argument `{parameter}`", self.function)).help(self.usage(parameters))
    }

    pub(crate) fn take<const R: usize, const O: usize>(
        &self,
        required: [&str; R],
        optional: [&str; O],
    ) -> Outcome<([Given; R], [Option<Given>; O])> {
        let mut slots = self.slots(&[&required[..], &optional[..]].concat())?;
        let rest = std::array::from_fn(|at| slots[R + at].take());
        let first: Vec<Given> = slots.into_iter().map_while(|slot| slot).collect();
        let first = first.try_into().map_err(|found: Vec<Given>| self.missing(required[found.len()], &required))?;
        Ok((first, rest))
    }

    pub(crate) fn exactly<const R: usize>(&self, required: [&str; R]) -> Outcome<[Given; R]> {
        Ok(self.take(required, [])?.0)
    }
}
