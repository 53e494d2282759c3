//! `header name { kind = bits(8, default = 1) }`

use std::collections::HashMap;
use std::sync::Arc;

use trafspec_grammar::tree::{Attribute, Block, Call, ExprKind};
use trafspec_ir::program::{Computed, CustomField, CustomHeader};
use trafspec_wire::bits;

use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error};
use crate::packet::scalar_bits;
use crate::scope::{DeclarationKind, Scope};
use crate::value::Value;

const MAX_FIELDS: usize = 1024;

impl<'a> Compiler<'a> {
    pub(super) fn header(&mut self, block: &'a Block, scope: &Scope<'a>) -> Outcome<Value> {
        let (name, span) = (&block.name.text, scope.span(block.name.span));
        if let Some(family) = &block.family {
            return error(scope.span(family.span), "a header cannot be a family").fail();
        }
        if block.attributes.len() > MAX_FIELDS {
            return error(span, format!("a header is limited to {MAX_FIELDS} fields")).fail();
        }
        let mut fields = self.inherited_fields(block, scope)?;
        let mut seen = HashMap::new();
        self.each(&block.attributes, |this, attribute| {
            let span = scope.span(attribute.name.span);
            if let Some(first) = seen.insert(&attribute.name.text, span) {
                return error(span, format!("`{}` is declared twice", attribute.name.text)).at(first, "first").fail();
            }
            let field = this.custom_field(attribute, scope)?;
            match fields.iter_mut().find(|inherited| inherited.name == field.name) {
                Some(inherited) => *inherited = field,
                None => fields.push(field),
            }
            Ok(())
        })?;
        let total: u32 = fields.iter().map(|field| field.bits).sum();
        match total % 8 {
            _ if block.damaged => Err(Failure::Reported),
            _ if total == 0 => {
                error(span, format!("`{name}` has no fields")).help("add one, such as `id = bits(16)`").fail()
            }
            0 => {
                let header = CustomHeader { name: name.clone(), fields };
                if let Some((field, why)) = header.misplaced_field() {
                    let declared = block.attributes.iter().find(|attribute| attribute.name.text == field);
                    return error(declared.map_or(span, |it| scope.span(it.value.span)), why)
                        .help("change the widths or the order of the fields, or set this one in each packet")
                        .fail();
                }
                Ok(Value::Header(Arc::new(header)))
            }
            odd => error(span, format!("`{name}` has {total} bits, which is not a whole number of bytes"))
                .help(format!("add a field such as `reserved = bits({})`", 8 - odd))
                .fail(),
        }
    }

    fn inherited_fields(&mut self, block: &'a Block, scope: &Scope<'a>) -> Outcome<Vec<CustomField>> {
        let Some(like) = &block.like else { return Ok(Vec::new()) };
        let span = scope.span(like.span);
        let base = if let ExprKind::Name(name) = &like.kind { self.tables[0].functions.get(&**name) } else { None };
        let base = base.copied().filter(|id| !matches!(self.declarations[id.0].form, DeclarationKind::Function(_)));
        let base = base.ok_or_else(|| error(span, "expected the name of a `header` that this spec declares"))?;
        match self.deeper(span, |this| this.force(base, span))? {
            Value::Header(header) => self.charge(header.fields.len(), span).map(|()| header.fields.clone()),
            _ => Err(Failure::Reported),
        }
    }

    fn custom_field(&mut self, attribute: &'a Attribute, scope: &Scope<'a>) -> Outcome<CustomField> {
        let call = match &attribute.value.kind {
            ExprKind::Call(call) if call.name.text == "bits" => call,
            ExprKind::Broken => return Err(Failure::Reported),
            _ => {
                return error(scope.span(attribute.value.span), "a header's field is declared by its width")
                    .help("write `bits(8)`, or `bits(8, default = 1)`")
                    .fail();
            }
        };
        let arguments = self.arguments_except(call, scope, Some("computed"))?;
        let ([width], [given, unnamed]) = arguments.take(["width"], ["default", "computed"])?;
        if let Some(unnamed) = unnamed {
            return error(unnamed.span, "write this argument by name, as in `computed = length`").fail();
        }
        let computed = computed(call, scope)?;
        if let Some(given) = given.as_ref().filter(|_| computed.is_some()) {
            return error(given.span, "a computed field has no default")
                .help("leave it out; a packet can still set the field")
                .fail();
        }
        let width = width.whole("a field's width", 1, 128)? as u32;
        let default = given.as_ref().map(scalar_bits).transpose()?.map_or(0, |(_, bits)| bits);
        if default > bits::max_value(width) {
            return error(arguments.span, format!("the default, {default}, does not fit in {width} bits")).fail();
        }
        Ok(CustomField { name: attribute.name.text.clone(), bits: width, default, computed })
    }
}

/// The word after `computed =` is known by its place, so no name of the user's hides it.
fn computed(call: &Call, scope: &Scope<'_>) -> Outcome<Option<Computed>> {
    let mut given = call.arguments.iter().filter(|it| it.name.as_ref().is_some_and(|name| name.text == "computed"));
    let Some(first) = given.next() else { return Ok(None) };
    if let Some(second) = given.next() {
        return error(scope.span(second.value.span), "`computed` is given twice").fail();
    }
    let is_written = |it: &Computed| matches!(&first.value.kind, ExprKind::Name(word) if **word == *it.name());
    match [Computed::Length, Computed::Checksum].into_iter().find(is_written) {
        Some(computed) => Ok(Some(computed)),
        None => error(scope.span(first.value.span), "`computed` takes `length` or `checksum`").fail(),
    }
}
