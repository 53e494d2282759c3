//! The new defaults that `include "file" { name = value }` gives to params.

use std::collections::{BTreeMap, HashMap};

use trafspec_grammar::tree::{Attribute, ItemKind};
use trafspec_ir::source::{Problem, Span};

use crate::eval::Compiler;
use crate::failure::{error, suggest};
use crate::scope::{DeclarationKind, Scope};

/// One `name = value` in the block of an `include`.
struct NewDefault<'a> {
    attribute: &'a Attribute,
    /// The file in which it is written.
    file: usize,
    /// The file that the `include` names.
    target: usize,
}

impl NewDefault<'_> {
    fn scope<'a>(&self) -> Scope<'a> {
        Scope::of_file(self.file as u32)
    }

    fn name_span(&self) -> Span {
        self.scope().span(self.attribute.name.span)
    }
}

impl<'a> Compiler<'a> {
    /// A spec has one value for each param. An `include` wins over those inside the file that it names, and any other
    /// two must agree, or the tests of one file would quietly run with the values that were meant for the other.
    pub(super) fn choose_included_defaults(&mut self) {
        let files = self.files;
        // For each included file, which files it brings with it.
        let mut within: HashMap<usize, Vec<bool>> = HashMap::new();
        let mut by_name: BTreeMap<&str, Vec<NewDefault>> = BTreeMap::new();
        for it in &files.uses {
            let ItemKind::Include(include) = &files.trees[it.file].items[it.item].kind else { continue };
            let brought = within.entry(it.target).or_insert_with(|| files.reached_from(it.target, |_| true));
            for attribute in &include.defaults {
                let default = NewDefault { attribute, file: it.file, target: it.target };
                let name = &attribute.name.text;
                let others = by_name.entry(name).or_default();
                if let Some(first) = others.last().filter(|last| last.file == it.file && last.target == it.target) {
                    let problem = error(default.name_span(), format!("`{name}` is given twice"));
                    self.report.add(problem.at(first.name_span(), "the first").help("remove one of them"));
                } else if let Some(problem) = self.unless_param_of(&default, brought) {
                    self.report.add(problem);
                } else {
                    others.push(default);
                }
            }
        }
        for (name, defaults) in &by_name {
            let is_overruled = |one: &NewDefault| defaults.iter().any(|other| within[&other.target][one.file]);
            let mut outermost = defaults.iter().filter(|default| !is_overruled(default));
            let Some(chosen) = outermost.next() else { continue };
            let spelled = |default: &NewDefault| {
                trafspec_grammar::on_one_line(files.text(default.scope().span(default.attribute.value.span)))
            };
            if let Some(other) = outermost.find(|other| spelled(other) != spelled(chosen)) {
                self.report.add(
                    error(other.name_span(), format!("two `include`s give `{name}` different values"))
                        .at(chosen.name_span(), "the other")
                        .help("a spec has one value for each `param`; give both the same, or use two specs"),
                );
            }
            self.included_defaults.insert(name, (&chosen.attribute.value, chosen.scope()));
        }
    }

    /// The mistake, if the name is no `param` of the files that the `include` brings.
    fn unless_param_of(&self, default: &NewDefault, brought: &[bool]) -> Option<Problem> {
        let name = &default.attribute.name.text;
        let file = &self.files.sources[default.target].name;
        let problem = error(default.name_span(), format!("{file} has no `param` named `{name}`"));
        let Some(&id) = self.tables[0].values.get(&**name) else {
            // Each problem costs a pass over the declarations, so only the first gets a suggestion.
            if self.report.has_errors() {
                return (!self.files.incomplete).then_some(problem);
            }
            let params = self.declared_params().into_iter();
            let params = params.filter(|(id, _)| brought[self.name_span(*id).file as usize]);
            return Some(problem.help(suggest(name, &Vec::from_iter(params.map(|(_, name)| name)), "params")));
        };
        let declared = self.name_span(id);
        match self.declarations[id.0].form {
            DeclarationKind::Param(_) if brought[declared.file as usize] => None,
            DeclarationKind::Param(_) => {
                Some(problem.at(declared, "declared outside that file").help("give it its value where it is declared"))
            }
            // Its declaration has been reported.
            DeclarationKind::Given => None,
            _ => Some(problem.at(declared, "not a param").help("only a value declared with `param` can be set")),
        }
    }
}
