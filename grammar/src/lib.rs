//! The grammar and syntax tree of specs.
