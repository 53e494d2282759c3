//! A value of the IR as a tree that keeps the names of its types, and none of its places in the text.

use serde::Serialize;

use super::serializer::NodeSerializer;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Node {
    #[default]
    Unset,
    Bool(bool),
    Number(u128),
    Text(String),
    List(Vec<Node>),
    Record(Record),
}

/// A struct, or a variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Record {
    pub type_name: &'static str,
    /// This is empty for a struct.
    pub variant: &'static str,
    /// Fields that are unset are left out. What has no name is under [`Record::CONTENT`].
    pub fields: Vec<(&'static str, Node)>,
}

static UNSET: Node = Node::Unset;

impl Node {
    pub fn of(value: &impl Serialize) -> Self {
        value.serialize(NodeSerializer).expect("no type of the IR refuses to be written")
    }

    pub fn record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    pub fn type_name(&self) -> &'static str {
        self.record().map_or("", |record| record.type_name)
    }

    pub fn variant(&self) -> &'static str {
        self.record().map_or("", |record| record.variant)
    }

    /// A field of a record. It is unset if there is no such field.
    pub fn get(&self, key: &str) -> &Self {
        self.record().map_or(&UNSET, |record| record.get(key))
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        if let Self::Record(record) = self { record.get_mut(key) } else { None }
    }

    /// What a newtype or a tuple variant holds.
    pub fn content(&self) -> &Self {
        self.get(Record::CONTENT)
    }

    /// Removes a field from a record, and returns it.
    pub fn take(&mut self, key: &str) -> Self {
        if let Self::Record(record) = self { record.take(key) } else { Self::Unset }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn into_items(self) -> Vec<Self> {
        if let Self::List(items) = self { items } else { Vec::new() }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn number(&self) -> Option<u128> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn is_list_of(&self, type_name: &str) -> bool {
        self.items().first().is_some_and(|first| first.type_name() == type_name)
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let fields = self.record().into_iter().flat_map(|record| &record.fields);
        self.items().iter().chain(fields.map(|(_, value)| value))
    }

    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::List(items) => items.iter_mut().collect(),
            Self::Record(record) => record.fields.iter_mut().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    /// Visits this node, and then what it holds after the visit.
    pub fn edit(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.children_mut().into_iter().for_each(|child| child.edit(visit));
    }

    /// Whether this node or any below it passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }
}

impl Record {
    pub const CONTENT: &'static str = "";

    pub fn get(&self, key: &str) -> &Node {
        self.fields.iter().find(|(name, _)| *name == key).map_or(&UNSET, |(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.fields.iter_mut().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn take(&mut self, key: &str) -> Node {
        let found = self.fields.iter().position(|(name, _)| *name == key);
        found.map_or(Node::Unset, |at| self.fields.remove(at).1)
    }

    /// The fields but for those with these keys.
    pub fn others<'r>(&'r self, keys: &'r [&str]) -> impl Iterator<Item = &'r (&'static str, Node)> {
        self.fields.iter().filter(|(key, _)| !keys.contains(key))
    }
}
