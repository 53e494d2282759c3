//! Expands `for i in 1..4, j in 1..4 if i != j`, and names the members.

use std::collections::HashSet;
use std::rc::Rc;

use trafspec_grammar::tree::{self, Binder};
use trafspec_ir::limits;

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;
use crate::value::{Value, join};

/// One set of values for a family's variables.
pub(crate) struct Instance<'a> {
    pub scope: Scope<'a>,
    pub indices: Vec<Value>,
    pub key: String,
    /// Tells apart members whose indices differ but read alike, such as two packets with one stack.
    suffix: String,
}

impl Instance<'_> {
    pub(crate) fn name(&self, family: &str) -> String {
        match &self.indices[..] {
            [] => family.to_owned(),
            indices => format!("{family}[{}]{}", join(indices, ", ", Value::label), self.suffix),
        }
    }

    pub(crate) fn slug(&self, family: &str) -> String {
        self.indices.iter().fold(family.to_owned(), |slug, index| slug + "-" + &index.slug()) + &self.suffix
    }
}

impl<'a> Compiler<'a> {
    /// Every instance of a family, or the one instance of something that is not a family.
    pub(crate) fn expand(&mut self, family: Option<&'a tree::Family>, scope: &Scope<'a>) -> Outcome<Vec<Instance<'a>>> {
        let instance = |scope, indices| Instance { scope, indices, key: String::new(), suffix: String::new() };
        let Some(family) = family else { return Ok(vec![instance(scope.clone(), Vec::new())]) };
        let span = scope.span(family.span);
        let (mut instances, mut keys, mut slugs) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut names = HashSet::new();
        for scope in self.bindings(family, scope)? {
            let variables = &scope.locals[scope.locals.len() - family.binders.len()..];
            let indices: Vec<Value> = variables.iter().map(|(_, value)| value.clone()).collect();
            self.charge(indices.iter().map(Value::weight).fold(0, usize::saturating_add), span)?;
            let mut member = Instance { key: join(&indices, ",", Value::key), ..instance(scope, indices) };
            if !keys.insert(member.key.clone()) {
                return error(span, format!("this family has the member `{}` twice", member.name("")))
                    .help("members are told apart by these values, so each may come only once")
                    .fail();
            }
            let has_own_slug = slugs.insert(member.slug(""));
            let has_own_name = names.insert(member.name(""));
            if !has_own_slug || !has_own_name {
                member.suffix = format!("~{}", instances.len() + 1);
            }
            instances.push(member);
        }
        Ok(instances)
    }

    /// A scope for each set of values that passes the filter. The first variable changes slowest.
    pub(crate) fn bindings(&mut self, family: &'a tree::Family, scope: &Scope<'a>) -> Outcome<Vec<Scope<'a>>> {
        self.check_variables(family.binders.iter().map(|binder| &binder.name), scope)?;
        let mut scopes = Vec::new();
        self.bind_from(family, &family.binders, &mut scope.clone(), &mut scopes)?;
        Ok(scopes)
    }

    fn bind_from(
        &mut self,
        family: &'a tree::Family,
        binders: &'a [Binder],
        scope: &mut Scope<'a>,
        scopes: &mut Vec<Scope<'a>>,
    ) -> Outcome<()> {
        let span = scope.span(family.span);
        if let [binder, rest @ ..] = binders {
            let values = self.given(&binder.values, scope)?;
            for value in values.items()? {
                self.charge(1, span)?;
                scope.bind(&binder.name, value.clone());
                self.bind_from(family, rest, scope, scopes)?;
                Rc::make_mut(&mut scope.locals).pop();
            }
        } else if family.filter.as_ref().map_or(Ok(true), |filter| self.given(filter, scope)?.truth())? {
            if scopes.len() == limits::MEMBERS {
                return error(span, "this family has more than 65,536 members, which is the limit")
                    .help("to vary a field over many values, use one stream with `inc(start, count = …)`")
                    .fail();
            }
            self.charge(scope.locals.len(), span)?;
            scopes.push(scope.clone());
        }
        Ok(())
    }
}
