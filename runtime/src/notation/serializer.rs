//! Builds a [`Node`] from any stored type. A JSON value would lose the names of types, and numbers over 64 bits.

use std::fmt::Error;

use serde::ser::{self, Serialize};

use super::tree::{Node, Record};

type Built = Result<Node, Error>;

/// It stands for a value that says nothing but that it is there, so that `Some` of it still differs from `None`.
const PRESENT: Node = Node::Bool(true);

pub(super) struct NodeSerializer;

/// The items of a list or a map, or of a tuple that is the content of `owner`.
pub(super) struct ListBuilder {
    owner: Option<Record>,
    items: Vec<Node>,
}

fn record(type_name: &'static str, variant: &'static str) -> Record {
    Record { type_name, variant, fields: Vec::new() }
}

fn holding(mut record: Record, content: Node) -> Built {
    record.fields.push((Record::CONTENT, content));
    Ok(Node::Record(record))
}

fn list(owner: Option<Record>) -> Result<ListBuilder, Error> {
    Ok(ListBuilder { owner, items: Vec::new() })
}

macro_rules! as_number {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Built {
            Ok(Node::Number(value.into()))
        }
    )*};
}

macro_rules! as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Built {
            Ok(Node::Text(value.to_string()))
        }
    )*};
}

impl ser::Serializer for NodeSerializer {
    type Ok = Node;
    type Error = Error;
    type SerializeSeq = ListBuilder;
    type SerializeTuple = ListBuilder;
    type SerializeTupleStruct = ListBuilder;
    type SerializeTupleVariant = ListBuilder;
    type SerializeMap = ListBuilder;
    type SerializeStruct = Record;
    type SerializeStructVariant = Record;

    as_number!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128);
    as_text!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128);
    as_text!(serialize_f32: f32, serialize_f64: f64, serialize_char: char, serialize_str: &str);

    fn serialize_bool(self, value: bool) -> Built {
        Ok(Node::Bool(value))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Built {
        bytes.serialize(self)
    }

    fn serialize_none(self) -> Built {
        Ok(Node::Unset)
    }

    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Built {
        let node = value.serialize(self)?;
        Ok(if node == Node::Unset { PRESENT } else { node })
    }

    fn serialize_unit(self) -> Built {
        Ok(PRESENT)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Built {
        Ok(PRESENT)
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &'static str) -> Built {
        Ok(Node::Record(record(name, variant)))
    }

    fn serialize_newtype_struct<T: ?Sized + Serialize>(self, name: &'static str, value: &T) -> Built {
        if name == "Span" { Ok(PRESENT) } else { holding(record(name, ""), value.serialize(self)?) }
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Built {
        holding(record(name, variant), value.serialize(self)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<ListBuilder, Error> {
        list(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<ListBuilder, Error> {
        list(None)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<ListBuilder, Error> {
        list(Some(record(name, "")))
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<ListBuilder, Error> {
        list(Some(record(name, variant)))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<ListBuilder, Error> {
        list(None)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Record, Error> {
        Ok(record(name, ""))
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Record, Error> {
        Ok(record(name, variant))
    }
}

macro_rules! builds_list {
    ($($trait:ident: $($method:ident)*;)*) => {$(
        impl ser::$trait for ListBuilder {
            type Ok = Node;
            type Error = Error;

            $(fn $method<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
                self.items.push(value.serialize(NodeSerializer)?);
                Ok(())
            })*

            fn end(self) -> Built {
                match self.owner {
                    Some(owner) => holding(owner, Node::List(self.items)),
                    None => Ok(Node::List(self.items)),
                }
            }
        }
    )*};
}

builds_list! {
    SerializeSeq: serialize_element;
    SerializeTuple: serialize_element;
    SerializeTupleStruct: serialize_field;
    SerializeTupleVariant: serialize_field;
    SerializeMap: serialize_key serialize_value;
}

macro_rules! builds_record {
    ($($trait:ident),*) => {$(
        impl ser::$trait for Record {
            type Ok = Node;
            type Error = Error;

            fn serialize_field<T: ?Sized + Serialize>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
                let node = value.serialize(NodeSerializer)?;
                let is_own_place = key == "span" && node == PRESENT;
                if node != Node::Unset && !is_own_place {
                    self.fields.push((key, node));
                }
                Ok(())
            }

            fn end(mut self) -> Built {
                Ok(if self.type_name == "Spanned" { self.take("value") } else { Node::Record(self) })
            }
        }
    )*};
}

builds_record!(SerializeStruct, SerializeStructVariant);

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use trafspec_ir::source::{Span, Spanned};

    use super::*;

    #[derive(Clone, Copy, Default, Serialize)]
    struct Unknown {
        span: Span,
        wide: Option<Spanned<u128>>,
        marked_at: Option<Span>,
    }

    #[test]
    fn a_type_that_no_rule_knows_keeps_its_values_and_loses_its_places() {
        let moved = Span { file: 1, start: 2, end: 3 };
        let plain = Unknown::default();
        let wide = |value, span| Node::of(&Unknown { wide: Some(Spanned { value, span }), ..plain });
        assert_eq!(Node::of(&plain), Node::of(&Unknown { span: moved, ..plain }));
        assert_eq!(wide(u128::MAX, moved), wide(u128::MAX, Span::default()));
        assert_ne!(wide(u128::MAX, moved), wide(u128::MAX - 1, moved));
        assert_ne!(Node::of(&plain), Node::of(&Unknown { marked_at: Some(moved), ..plain }));
    }
}
