//! `header name { kind = bits(8, default = 1) }`

use std::collections::HashMap;
use std::sync::Arc;

use trafspec_grammar::tree::{Attribute, Block, ExprKind};
use trafspec_ir::program::{CustomField, CustomHeader};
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
            0 => Ok(Value::Header(Arc::new(CustomHeader { name: name.clone(), fields }))),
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
        let arguments = match &attribute.value.kind {
            ExprKind::Call(call) if call.name.text == "bits" => self.arguments(call, scope)?,
            ExprKind::Broken => return Err(Failure::Reported),
            _ => {
                return error(scope.span(attribute.value.span), "a header's field is declared by its width")
                    .help("write `bits(8)`, or `bits(8, default = 1)`")
                    .fail();
            }
        };
        let ([width], [given]) = arguments.take(["width"], ["default"])?;
        let width = width.whole("a field's width", 1, 128)? as u32;
        let default = given.as_ref().map(scalar_bits).transpose()?.map_or(0, |(_, bits)| bits);
        if default > bits::max_value(width) {
            return error(arguments.span, format!("the default, {default}, does not fit in {width} bits")).fail();
        }
        Ok(CustomField { name: attribute.name.text.clone(), bits: width, default })
    }
}
