//! Turns a spec into its intermediate representation.
